// Package sockdiag asks the kernel who listens where, through sock_diag(7).
//
// It names a socket by its cookie (SO_COOKIE), which unlike an inode number is
// never reused. An answer holds only for the moment at which it was given.
//
// It is empty but on Linux, for amd64 and arm64.
package sockdiag
