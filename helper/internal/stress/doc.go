// Package stress holds only tests. They put the built sbx under load and into
// corners, and expect no hang, no call done twice and no guarded path changed.
//
// The sizes are small unless -full is given:
//
//	go test ./helper/internal/stress -full
package stress
