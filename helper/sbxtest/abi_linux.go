package sbxtest

import (
	"os"
	"strconv"

	"github.com/sbx/sbx/landlock"
)

// ABI is the version of Landlock that the sbx under test uses, or 0.
func ABI() int {
	abi, _ := landlock.ABI()
	if capped, err := strconv.Atoi(os.Getenv(ABIVariable)); err == nil {
		return min(abi, capped)
	}
	return abi
}
