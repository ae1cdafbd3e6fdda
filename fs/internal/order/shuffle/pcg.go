package shuffle

import "math/bits"

// A pcg is NumPy's default generator: PCG with 128 bits of state and the XSL-RR output.
type pcg struct {
	state, increment uint128

	// Each step gives two outputs of 32 bits, the low half first.
	highHalf    uint32
	hasHighHalf bool
}

type uint128 struct{ high, low uint64 }

func (a uint128) plus(b uint128) uint128 {
	low, carry := bits.Add64(a.low, b.low, 0)
	return uint128{a.high + b.high + carry, low}
}

func (a uint128) times(b uint128) uint128 {
	high, low := bits.Mul64(a.low, b.low)
	return uint128{high + a.high*b.low + a.low*b.high, low}
}

func newPCG(seed uint32) *pcg {
	w := seedSequence(seed)
	g := &pcg{increment: uint128{w[2]<<1 | w[3]>>63, w[3]<<1 | 1}}
	g.step()
	g.state = g.state.plus(uint128{w[0], w[1]})
	g.step()
	return g
}

func (g *pcg) step() {
	multiplier := uint128{0x2360ed051fc65da4, 0x4385df649fccf645}
	g.state = g.state.times(multiplier).plus(g.increment)
}

func (g *pcg) uint32() uint32 {
	if g.hasHighHalf {
		g.hasHighHalf = false
		return g.highHalf
	}
	g.step()
	output := bits.RotateLeft64(g.state.high^g.state.low, -int(g.state.high>>58))
	g.highHalf = uint32(output >> 32)
	g.hasHighHalf = true
	return uint32(output)
}

// seedSequence is numpy.random.SeedSequence(seed).generate_state(4, numpy.uint64).
func seedSequence(seed uint32) (words [4]uint64) {
	hashIn := newHash(0x43b0d7e5, 0x931e8875)
	pool := [4]uint32{seed}
	for i := range pool {
		pool[i] = hashIn(pool[i])
	}
	for from := range pool {
		for to := range pool {
			if from != to {
				mixed := 0xca01f9dd*pool[to] - 0x4973f715*hashIn(pool[from])
				pool[to] = mixed ^ mixed>>16
			}
		}
	}
	hashOut := newHash(0x8b51f9dd, 0x58f38ded)
	for i := range 2 * len(words) {
		words[i/2] |= uint64(hashOut(pool[i%len(pool)])) << (i % 2 * 32)
	}
	return words
}

// newHash returns a hash function whose key changes with each call.
func newHash(key, keyMultiplier uint32) func(uint32) uint32 {
	return func(value uint32) uint32 {
		value ^= key
		key *= keyMultiplier
		value *= key
		return value ^ value>>16
	}
}
