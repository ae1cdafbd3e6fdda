package mt

// BatchSize is a multiple of the lanes of every kernel.
const BatchSize = 192

// A Batch is one value for each of several seeds.
type Batch [BatchSize]uint32

// A Kernel is code that computes a new state's words for several seeds at once.
//
// Output k of a seed depends only on words k, k+1 and k+397 of its state. Each word follows
// from the one before, so an output takes about 400 steps, with no branch and no memory.
type Kernel struct {
	Name  string
	lanes int

	// advance takes word from of each lane's state from src, and writes word to to dst.
	// Both have at least lanes elements, and from is less than to.
	advance func(dst, src []uint32, from, to uint32)
}

// Kernels returns those that this processor can run, the fastest first. The last is portable.
func Kernels() []Kernel {
	return append(vectorKernels(), Kernel{"portable", 8, advancePortable})
}

// advancePortable works on eight lanes, so that the processor can overlap their multiplications.
func advancePortable(dst, src []uint32, from, to uint32) {
	a, b, c, d, e, f, g, h := src[0], src[1], src[2], src[3], src[4], src[5], src[6], src[7]
	for i := from + 1; i <= to; i++ {
		a, b, c, d = nextSeedWord(a, i), nextSeedWord(b, i), nextSeedWord(c, i), nextSeedWord(d, i)
		e, f, g, h = nextSeedWord(e, i), nextSeedWord(f, i), nextSeedWord(g, i), nextSeedWord(h, i)
	}
	copy(dst, []uint32{a, b, c, d, e, f, g, h})
}

// MaxOutputs is the most outputs that a Seeder gives for each seed.
const MaxOutputs = 32

// A Seeder computes the first outputs of New for a batch of seeds. It is for one goroutine.
type Seeder struct {
	kernel  Kernel
	words   [MaxOutputs + 1]Batch
	far     Batch
	outputs [MaxOutputs]Batch
}

// NewSeeder returns a seeder that uses the given kernel.
func NewSeeder(k Kernel) *Seeder { return &Seeder{kernel: k} }

// FirstOutputs returns n batches, of which batch k has output k of each seed. They are valid
// until the next call.
func (s *Seeder) FirstOutputs(seeds *Batch, n int) []Batch {
	s.words[0] = *seeds
	for k := range n {
		s.advance(&s.words[k+1], &s.words[k], k, k+1)
	}
	s.advance(&s.far, &s.words[n], n, farWord)
	for k := range n {
		if k > 0 {
			s.advance(&s.far, &s.far, farWord+k-1, farWord+k)
		}
		output, word, following := &s.outputs[k], &s.words[k], &s.words[k+1]
		for lane := range output {
			output[lane] = temper(twist(word[lane], following[lane], s.far[lane]))
		}
	}
	return s.outputs[:n]
}

func (s *Seeder) advance(dst, src *Batch, from, to int) {
	for lane := 0; lane < BatchSize; lane += s.kernel.lanes {
		s.kernel.advance(dst[lane:], src[lane:], uint32(from), uint32(to))
	}
}
