package jsontext

import (
	"encoding/json"
	"math/rand/v2"
	"strings"
	"testing"
	"unicode/utf8"

	"shardfs/fs/internal/fixture"
)

func TestEveryCharacterComesBackFromAParser(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 0))
	for range 1000 {
		want := string([]rune{rng.Int32N(0x100), rng.Int32N(0x100), rng.Int32N(0xd800), utf8.RuneError})
		var got string
		fixture.Check(t, json.Unmarshal(AppendString(nil, want), &got))
		fixture.Equal(t, got, want)
	}
}

func TestNamesThatAreNotUTF8StayApartAndInOrder(t *testing.T) {
	text := Object([]string{"b\xff", "b\xfe", "a"}, func(name string) (string, []byte) { return name, []byte("1") })
	fixture.Equal(t, strings.Fields(string(text)), `[{ "b\udcff": 1, "b\udcfe": 1, "a": 1 }]`)
}
