//go:build (amd64 || arm64) && oldkernel

package helper

import "strconv"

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
	k.Interrupts = k.Interrupts || abi < 2      // 5.19
	k.DropsAnswers = k.abi < 8                  // 7.0
	k.WakesInPlace = abi >= 4                   // 6.6
	k.ThreadPidfds = k.ThreadPidfds && abi >= 5 // 6.9
	return k
}
