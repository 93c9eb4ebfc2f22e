//go:build !unix

package explain

import "github.com/sbx/sbx/policy"

func systemDenies(policy.Request) bool { return false }
