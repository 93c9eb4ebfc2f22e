//go:build !unix

package report

import "github.com/sbx/sbx/policy"

func systemDenies(policy.Request) bool { return false }
