package shuffle

import "testing"

// The values are from PyTorch 2.13, NumPy 2.5 and Python 3.12.
func TestShufflesAreThoseOfTheLibraries(t *testing.T) {
	const n = 100_003
	for _, c := range []struct {
		Shuffle
		want [4]uint32 // the first two items, the middle one and the last
	}{
		{Shuffle{}, [4]uint32{0, 1, n / 2, n - 1}},
		{Shuffle{Algorithm: Torch, Seed: 7}, [4]uint32{31784, 94367, 10302, 96600}},
		{Shuffle{Algorithm: Torch, Seed: 7, Skip: n - 1}, [4]uint32{98650, 4288, 76489, 56179}},
		{Shuffle{Algorithm: Python, Seed: 42}, [4]uint32{75845, 28397, 32010, 83810}},
		{Shuffle{Algorithm: Python, Seed: 42, Round: 1, InPlace: true}, [4]uint32{46989, 8364, 61375, 75127}},
		{Shuffle{Algorithm: Python}, [4]uint32{59138, 6849, 11101, 50494}},
		{Shuffle{Algorithm: NumPyLegacy, Seed: 3}, [4]uint32{19127, 80729, 36954, 71530}},
		{Shuffle{Algorithm: NumPyLegacy, Seed: 3, Round: 1}, [4]uint32{18513, 83851, 96896, 74218}},
		{Shuffle{Algorithm: NumPy, Seed: 1234}, [4]uint32{75962, 81091, 78998, 48058}},
		{Shuffle{Algorithm: NumPy, Seed: 1234, Round: 1}, [4]uint32{53413, 89534, 65325, 32065}},
	} {
		order := make([]uint32, n)
		c.Permute(order)
		if got := [4]uint32{order[0], order[1], order[n/2], order[n-1]}; got != c.want {
			t.Errorf("%+v: got %v", c, got)
		}
		c.Permute(nil)
	}
}
