#include "textflag.h"

// func vfork(flags uintptr) (pid, errno uintptr)
//
// The child runs first on the same stack and overwrites the return address,
// so it is kept in a register across the call.
TEXT ·vfork(SB),NOSPLIT|NOFRAME,$0-24
	MOVQ	flags+0(FP), DI
	XORL	SI, SI
	XORL	DX, DX
	XORL	R10, R10
	XORL	R8, R8
	MOVL	$56, AX // clone
	POPQ	R9
	SYSCALL
	PUSHQ	R9
	XORL	CX, CX
	TESTQ	AX, AX
	JGE	done
	SUBQ	AX, CX
	XORL	AX, AX
done:
	MOVQ	AX, pid+8(FP)
	MOVQ	CX, errno+16(FP)
	RET
