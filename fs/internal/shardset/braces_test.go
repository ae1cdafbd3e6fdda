package shardset

import (
	"fmt"
	"math/rand/v2"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

func randomPattern(r *rand.Rand, depth int) (pattern string) {
	pick := func(words ...string) string { return words[r.IntN(len(words))] }
	number := func() string { return pick("", "", "-") + pick("", "", "0", "000") + fmt.Sprint(r.IntN(12)) }
	step := func() string { return pick("", "", "..2", "..-3", "..0", "..05") }
	for range r.IntN(3) {
		switch n := r.IntN(8); {
		case n < 2:
			pattern += "{" + number() + ".." + number() + step() + "}"
		case n == 2:
			pattern += "{" + pick("a..e", "z..x", "B..D", "q..q") + step() + "}"
		case n < 6 && depth > 0:
			pattern += "{" + randomPattern(r, depth-1) + "," + randomPattern(r, depth-1) + pick("", ",", ",c") + "}"
		default:
			pattern += pick("a", "train-", ".tar", "/", "0", ",")
		}
	}
	return pattern
}

func TestBracesExpandAsInBash(t *testing.T) {
	if _, err := exec.LookPath("bash"); err != nil {
		t.Skip("bash is not installed")
	}
	patterns := strings.Fields(`train-{000000..000127}.tar {8..010} {a,b}{1,2} {a,{b,c}d} {,} {{a,b}} {a}{1,2} {x{1..2}}
		{} {a} {a,b a,b} }{ {{a,b} {a,b}} {1..} {..2} {1...3} {1..a} {aa..bb} {1.5..3} {1..3..} {1..3..x} {1..2,3} {-0..2}`)
	for r := rand.New(rand.NewPCG(1, 1)); len(patterns) < 500; {
		patterns = append(patterns, randomPattern(r, 1+r.IntN(4)/3))
	}
	// The underscores keep bash from dropping empty words.
	bash := exec.Command("bash")
	bash.Stdin = strings.NewReader("echo _" + strings.Join(patterns, "\necho _") + "\n")
	out, err := bash.Output()
	if err != nil {
		t.Fatal(err)
	}
	lines := strings.Split(string(out), "\n")
	for i, pattern := range patterns {
		got, err := expandBraces("_" + pattern)
		if want := strings.Fields(lines[i]); err != nil || !slices.Equal(got, want) {
			t.Errorf("%s: got %.200s, %v, want %.200s", pattern, strings.Join(got, " "), err, lines[i])
		}
	}
}

func TestAPatternThatWouldExhaustMemoryIsRefused(t *testing.T) {
	for name, pattern := range map[string]string{
		"a long range":     "{0..9999999}",
		"the widest range": "{-999999999999999999..999999999999999999}",
		"a product":        "{0..1999}{0..1999}",
		"a nested product": "{a,{0..1999}{0..1999}}",
		"many long names":  "{0..9999}" + strings.Repeat("x", 60_000),
		"a long pattern":   strings.Repeat("x", 100_000),
	} {
		if names, err := expandBraces(pattern); err == nil || !strings.Contains(err.Error(), "limit") {
			t.Errorf("%s: got %d names, %v", name, len(names), err)
		}
	}
}

func FuzzBraces(f *testing.F) {
	for _, seed := range []string{"a-{08..11}.tar", "{a,{b,c}d}{,}", "{3..-3..2}{z..x}", "{{a},}}{"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, pattern string) {
		names, err := expandBraces(pattern)
		if err != nil || len(names) > 10_000 {
			return
		}
		if len(names) == 0 || !strings.Contains(pattern, "{") && !slices.Equal(names, []string{pattern}) {
			t.Fatalf("got %q", names)
		}
		// What stands around a pattern must not change how it expands.
		for i, name := range names {
			names[i] = "a/" + name + ".tar"
		}
		if got, err := expandBraces("a/" + pattern + ".tar"); err == nil && !slices.Equal(got, names) {
			t.Fatalf("got %q, want %q", got, names)
		}
	})
}

func TestNamesAreCountedAsTheyExpand(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 0))
	for range 2000 {
		pattern := randomPattern(rng, 2) + []string{"", "{x{1..3}}", "{", "{a}"}[rng.IntN(4)]
		names, err := expandBraces(pattern)
		if got := countNames(pattern); err == nil && got != len(names) {
			t.Fatalf("%s: counted %d of %d", pattern, got, len(names))
		}
	}
}
