// Package nettest holds black-box tests and benchmarks of the guarantees network
// and sockets. They run the built sbx, with the test binary as the command.
//
// Every target is a server that a test started, on loopback or in a network
// namespace of its own.
package nettest
