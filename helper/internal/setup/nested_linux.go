//go:build amd64 || arm64

package setup

import "github.com/sbx/sbx/helper/internal/broker"

// nested reports whether this process runs inside another sbx.
func nested() bool { return broker.FindOuter() != nil }
