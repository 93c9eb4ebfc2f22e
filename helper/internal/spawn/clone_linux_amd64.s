#include "go_asm.h"
#include "textflag.h"

// func clone(flags, running, steps uintptr) (pid int)
TEXT ·clone(SB),NOSPLIT|NOFRAME,$0-32
	MOVQ	flags+0(FP), DI
	XORL	SI, SI
	XORL	DX, DX
	MOVQ	running+8(FP), R10
	XORL	R8, R8
	MOVQ	steps+16(FP), BX
	MOVL	$56, AX // clone
	SYSCALL
	TESTQ	AX, AX
	JEQ	call
	MOVQ	AX, pid+24(FP)
	RET

next:
	ADDQ	$step__size, BX
call:
	MOVQ	step_trap(BX), AX
	MOVQ	(step_args+0)(BX), DI
	MOVQ	(step_args+8)(BX), SI
	MOVQ	(step_args+16)(BX), DX
	MOVQ	(step_args+24)(BX), R10
	MOVQ	(step_args+32)(BX), R8
	MOVQ	(step_args+40)(BX), R9
	SYSCALL
	MOVQ	AX, step_result(BX)
	MOVQ	step_want(BX), CX
	TESTQ	CX, CX
	JNE	compare
	CMPQ	AX, $-4095
	JCS	next
	MOVQ	step_tolerated(BX), CX
compare:
	CMPQ	AX, CX
	JEQ	next

	MOVL	$127, DI
	MOVL	$231, AX // exit_group
	SYSCALL
	UD2
