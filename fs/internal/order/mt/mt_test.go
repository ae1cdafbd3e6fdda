package mt

import (
	"math/rand/v2"
	"testing"
)

// The C++ standard gives this value for std::mt19937.
func TestTheTenThousandthOutput(t *testing.T) {
	stepped, skipped := New(5489), New(5489)
	for range 9999 {
		stepped.Uint32()
	}
	skipped.Skip(624)
	skipped.Uint32()
	skipped.Skip(9999 - 625)
	if a, b := stepped.Uint32(), skipped.Uint32(); a != 4123659995 || b != a {
		t.Errorf("got %d, and %d after skipping", a, b)
	}
}

func TestEveryKernelAgreesWithTheGenerator(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	for _, kernel := range Kernels() {
		t.Run(kernel.Name, func(t *testing.T) {
			seeder := NewSeeder(kernel)
			for _, n := range []int{1, 2, 7, MaxOutputs} {
				seeds := Batch{0, 1, 1<<32 - 1}
				for lane := 3; lane < BatchSize; lane++ {
					seeds[lane] = rng.Uint32()
				}
				outputs := seeder.FirstOutputs(&seeds, n)
				for lane, seed := range seeds {
					source := New(seed)
					for k := range n {
						if want := source.Uint32(); outputs[k][lane] != want {
							t.Fatalf("output %d of seed %d in lane %d is %d, want %d", k, seed, lane, outputs[k][lane], want)
						}
					}
				}
			}
		})
	}
}

func BenchmarkFirstOutput(b *testing.B) {
	for _, kernel := range Kernels() {
		b.Run(kernel.Name, func(b *testing.B) {
			seeder := NewSeeder(kernel)
			for i := 0; i < b.N; i += BatchSize {
				seeder.FirstOutputs(&Batch{}, 1)
			}
		})
	}
}
