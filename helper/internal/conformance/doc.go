// Package conformance tests the built sbx from outside, on Linux. It holds no
// product code.
//
// The differential tests make the same raw system calls in two like trees, one
// bare and one in the sandbox, and take the kernel's answers on the bare side as
// the truth. The race tests change a call's arguments while sbx judges it.
// Their control shows that the same tricks beat a guard that checks and then acts.
//
// The seed is fixed. To search further:
//
//	go test ./helper/internal/conformance -run Random -rapid.seed=0 -rapid.checks=500
//
// To see the tests fail, take the sandbox away:
//
//	go test ./helper/internal/conformance -sbx.flags='--policy full-access'
package conformance
