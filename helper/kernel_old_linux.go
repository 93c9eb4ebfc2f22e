//go:build (amd64 || arm64) && oldkernel

package helper

import (
	"strconv"

	"github.com/sbx/sbx/landlock"
)

// oldABI is set by the linker, in a build that tests make to imitate an older
// kernel. A released binary has none of this.
var oldABI string

// capKernel takes away what the first kernel with that Landlock ABI lacked.
func capKernel(k kernel) kernel {
	abi, err := strconv.Atoi(oldABI)
	if err != nil {
		panic("a build with the tag oldkernel needs -X helper.oldABI=N")
	}
	k.abi = min(k.abi, abi)
	k.NoWaitKillable = k.NoWaitKillable || abi < landlock.ABIWaitKillable
	k.MayLoseReply = k.abi < landlock.ABIReliableReplies
	k.WakesInPlace = abi >= landlock.ABISyncWakeUp
	k.ThreadPidfds = k.ThreadPidfds && abi >= landlock.ABIThreadPidfds
	return k
}
