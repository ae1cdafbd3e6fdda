package plan

import "math/bits"

// golden is 2^64 divided by the golden ratio.
const golden = 0x9e3779b97f4a7c15

// mix is the output function of SplitMix64.
func mix(x uint64) uint64 {
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}

// derive makes a key from another and a number.
func derive(key, n uint64) uint64 { return mix(mix(key+golden) ^ n) }

// A shuffle is a random permutation of the numbers below size. It is a Feistel
// network over enough bits, which is applied again while the result is too large.
type shuffle struct {
	size      int64
	key       uint64
	lowBits   int
	low, high uint64 // masks
}

const (
	rounds = 4 // of each half

	// With fewer bits, a network does not make all orders about equally likely.
	minBits = 8
)

func newShuffle(key uint64, size int64) shuffle {
	width := max(bits.Len64(uint64(max(size-1, 0))), minBits)
	return shuffle{size: size, key: key, lowBits: width / 2, low: 1<<(width/2) - 1, high: 1<<(width-width/2) - 1}
}

func (s *shuffle) noise(step, half uint64) uint64 { return mix(s.key + step*golden + half) }

func (s *shuffle) forward(n int64) int64 {
	for {
		low, high := uint64(n)&s.low, uint64(n)>>s.lowBits
		for step := uint64(1); step < 2*rounds; step += 2 {
			low ^= s.noise(step, high) & s.low
			high ^= s.noise(step+1, low) & s.high
		}
		n = int64(high<<s.lowBits | low)
		if n < s.size {
			return n
		}
	}
}

func (s *shuffle) back(n int64) int64 {
	for {
		low, high := uint64(n)&s.low, uint64(n)>>s.lowBits
		for step := uint64(2 * rounds); step > 0; step -= 2 {
			high ^= s.noise(step, low) & s.high
			low ^= s.noise(step-1, high) & s.low
		}
		n = int64(high<<s.lowBits | low)
		if n < s.size {
			return n
		}
	}
}
