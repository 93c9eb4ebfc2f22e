#include "textflag.h"

// func vfork(flags uintptr) (pid, errno uintptr)
//
// The child runs first on the same stack. The return address is safe from it,
// in the link register.
TEXT ·vfork(SB),NOSPLIT|NOFRAME,$0-24
	MOVD	flags+0(FP), R0
	MOVD	ZR, R1
	MOVD	ZR, R2
	MOVD	ZR, R3
	MOVD	ZR, R4
	MOVD	$220, R8 // clone
	SVC
	MOVD	ZR, R1
	TBZ	$63, R0, done
	NEG	R0, R1
	MOVD	ZR, R0
done:
	MOVD	R0, pid+8(FP)
	MOVD	R1, errno+16(FP)
	RET
