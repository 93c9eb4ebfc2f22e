#include "textflag.h"

// The kernel calls this with the siginfo in SI, and restores every register afterwards.
TEXT handler<>(SB),NOSPLIT|NOFRAME,$0
	MOVQ	·pipeEnd(SB), DI
	MOVL	$16, DX
	MOVL	$1, AX // write
	SYSCALL
	RET

// func handlerAddress() uintptr
TEXT ·handlerAddress(SB),NOSPLIT,$0-8
	LEAQ	handler<>(SB), AX
	MOVQ	AX, ret+0(FP)
	RET
