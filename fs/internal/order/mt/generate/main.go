// Command generate writes the amd64 kernels of package mt. It is a module of its own, so that
// shardfs does not depend on avo.
package main

import (
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// vectors is how many registers hold state. So many hide the latency of a multiplication.
const vectors = 12

func main() {
	advance("advanceAVX512", 64, build.ZMM, func(a, b, dst operand.Op) { build.VPXORD(a, b, dst) })
	advance("advanceAVX2", 32, build.YMM, build.VPXOR)
	build.Generate()
}

func advance(name string, vectorBytes int, newVector func() reg.VecVirtual, xor func(a, b, dst operand.Op)) {
	build.TEXT(name, build.NOSPLIT, "func(dst, src []uint32, from, to uint32)")
	dst := build.Load(build.Param("dst").Base(), build.GP64())
	src := build.Load(build.Param("src").Base(), build.GP64())
	word := build.Load(build.Param("from"), build.GP32())
	last := build.Load(build.Param("to"), build.GP32())
	broadcast := func(value reg.Register, to reg.VecVirtual) {
		build.VMOVD(value, to.AsX())
		build.VPBROADCASTD(to.AsX(), to)
	}

	constant := build.GP32()
	build.MOVL(operand.U32(1812433253), constant)
	multiplier := newVector()
	broadcast(constant, multiplier)
	var state [vectors]reg.VecVirtual
	for i := range state {
		state[i] = newVector()
		build.VMOVUPS(operand.Mem{Base: src, Disp: i * vectorBytes}, state[i])
	}

	build.Label("loop")
	build.INCL(word)
	wordNumber := newVector()
	broadcast(word, wordNumber)
	for _, v := range state {
		high := newVector()
		build.VPSRLD(operand.U8(30), v, high)
		xor(high, v, v)
		build.VPMULLD(multiplier, v, v)
		build.VPADDD(wordNumber, v, v)
	}
	build.CMPL(word, last)
	build.JB(operand.LabelRef("loop"))

	for i, v := range state {
		build.VMOVUPS(v, operand.Mem{Base: dst, Disp: i * vectorBytes})
	}
	build.VZEROUPPER()
	build.RET()
}
