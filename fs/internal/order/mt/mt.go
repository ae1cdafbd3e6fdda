// Package mt is the Mersenne Twister MT19937, which PyTorch, Python and NumPy's older
// interface shuffle with. Besides the generator, it computes the first outputs of many seeds
// at once, with vector instructions where the processor has them.
package mt

const (
	stateWords = 624

	// farWord is the distance to the third word that a new word of state depends on.
	farWord = 397

	seedMultiplier = 1812433253
)

// A Source is a generator. A copy of one gives the same outputs as the original.
type Source struct {
	state [stateWords]uint32
	next  int
}

// New returns the generator of torch.manual_seed and numpy.random.seed.
func New(seed uint32) Source {
	s := Source{next: stateWords}
	s.state[0] = seed
	for i := uint32(1); i < stateWords; i++ {
		s.state[i] = nextSeedWord(s.state[i-1], i)
	}
	return s
}

// nextSeedWord returns word i of a new state.
func nextSeedWord(previous, i uint32) uint32 { return seedMultiplier*(previous^previous>>30) + i }

// NewPython returns the generator of random.seed, which mixes its seed into a fixed state.
func NewPython(seed uint32) Source {
	s := New(19650218)
	i := uint32(1)
	step := func(multiplier, add uint32) {
		previous := s.state[i-1]
		s.state[i] = s.state[i] ^ (previous^previous>>30)*multiplier + add
		i++
		if i == stateWords {
			s.state[0] = s.state[stateWords-1]
			i = 1
		}
	}
	for range stateWords {
		step(1664525, seed)
	}
	for range stateWords - 1 {
		step(1566083941, -i)
	}
	s.state[0] = 1 << 31
	return s
}

// Uint32 returns the next output.
func (s *Source) Uint32() uint32 {
	if s.next == stateWords {
		s.refill()
	}
	word := s.state[s.next]
	s.next++
	return temper(word)
}

// Skip drops the next n outputs.
func (s *Source) Skip(n uint64) {
	for n > uint64(stateWords-s.next) {
		n -= uint64(stateWords - s.next)
		s.refill()
	}
	s.next += int(n)
}

func (s *Source) refill() {
	w := &s.state
	for i := range stateWords - farWord {
		w[i] = twist(w[i], w[i+1], w[i+farWord])
	}
	for i := stateWords - farWord; i < stateWords-1; i++ {
		w[i] = twist(w[i], w[i+1], w[i+farWord-stateWords])
	}
	w[stateWords-1] = twist(w[stateWords-1], w[0], w[farWord-1])
	s.next = 0
}

func twist(word, following, far uint32) uint32 {
	joined := word&(1<<31) | following&^(1<<31)
	return far ^ joined>>1 ^ -(joined&1)&0x9908b0df
}

func temper(y uint32) uint32 {
	y ^= y >> 11
	y ^= y << 7 & 0x9d2c5680
	y ^= y << 15 & 0xefc60000
	return y ^ y>>18
}
