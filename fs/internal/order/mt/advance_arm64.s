#include "textflag.h"

// MUL is MUL Vd.4S, Vn.4S, Vm.4S, for which Go's assembler has no name.
#define MUL(d, n, m) WORD $(0x4ea09c00 | (m)<<16 | (n)<<5 | (d))

// STEP turns one word of state into the next, in the register V that has number n.
// V16 holds the multiplier, and V17 the number of the new word.
#define STEP(V, n) \
	VUSHR $30, V.S4, V18.S4;    \
	VEOR  V18.B16, V.B16, V.B16; \
	MUL(n, n, 16);              \
	VADD  V17.S4, V.S4, V.S4

// func advanceNEON(dst, src []uint32, from, to uint32)
TEXT ·advanceNEON(SB), NOSPLIT, $0-56
	MOVD   dst_base+0(FP), R0
	MOVD   src_base+24(FP), R1
	MOVWU  from+48(FP), R2
	MOVWU  to+52(FP), R3
	MOVD   $1812433253, R4
	VDUP   R4, V16.S4
	VLD1.P 64(R1), [V0.S4, V1.S4, V2.S4, V3.S4]
	VLD1.P 64(R1), [V4.S4, V5.S4, V6.S4, V7.S4]
	VLD1   (R1), [V8.S4, V9.S4, V10.S4, V11.S4]

loop:
	ADD  $1, R2
	VDUP R2, V17.S4
	STEP(V0, 0)
	STEP(V1, 1)
	STEP(V2, 2)
	STEP(V3, 3)
	STEP(V4, 4)
	STEP(V5, 5)
	STEP(V6, 6)
	STEP(V7, 7)
	STEP(V8, 8)
	STEP(V9, 9)
	STEP(V10, 10)
	STEP(V11, 11)
	CMP  R3, R2
	BLO  loop

	VST1.P [V0.S4, V1.S4, V2.S4, V3.S4], 64(R0)
	VST1.P [V4.S4, V5.S4, V6.S4, V7.S4], 64(R0)
	VST1   [V8.S4, V9.S4, V10.S4, V11.S4], (R0)
	RET
