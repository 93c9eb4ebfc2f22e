//go:build !amd64

package conformance

var legacyCalls []call
