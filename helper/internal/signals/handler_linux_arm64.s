#include "textflag.h"

// The kernel calls this with the siginfo in R1, and restores every register afterwards.
TEXT handler<>(SB),NOSPLIT|NOFRAME,$0
	MOVD	·pipeEnd(SB), R0
	MOVD	$16, R2
	MOVD	$64, R8 // write
	SVC
	RET

// func handlerAddress() uintptr
TEXT ·handlerAddress(SB),NOSPLIT,$0-8
	MOVD	$handler<>(SB), R0
	MOVD	R0, ret+0(FP)
	RET
