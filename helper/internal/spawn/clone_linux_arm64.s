#include "go_asm.h"
#include "textflag.h"

// func clone(flags, running, steps uintptr) (pid int)
TEXT ·clone(SB),NOSPLIT|NOFRAME,$0-32
	MOVD	flags+0(FP), R0
	MOVD	ZR, R1
	MOVD	ZR, R2
	MOVD	ZR, R3
	MOVD	running+8(FP), R4
	MOVD	steps+16(FP), R9
	MOVD	$220, R8 // clone
	SVC
	CBZ	R0, call
	MOVD	R0, pid+24(FP)
	RET

next:
	ADD	$step__size, R9
call:
	DMB	$0xb // what the helper wrote before it opened the gate
	MOVD	step_trap(R9), R8
	MOVD	(step_args+0)(R9), R0
	MOVD	(step_args+8)(R9), R1
	MOVD	(step_args+16)(R9), R2
	MOVD	(step_args+24)(R9), R3
	MOVD	(step_args+32)(R9), R4
	MOVD	(step_args+40)(R9), R5
	SVC
	MOVD	R0, step_result(R9)
	MOVD	step_want(R9), R1
	CBNZ	R1, compare
	CMN	$4095, R0
	BCC	next
	MOVD	step_tolerated(R9), R1
compare:
	CMP	R0, R1
	BEQ	next

	MOVD	$127, R0
	MOVD	$94, R8 // exit_group
	SVC
	UNDEF
