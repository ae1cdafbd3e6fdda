package browse

import (
	"io"
	"strings"
	"testing"

	"shardfs/fs/internal/dataset"
	"shardfs/fs/internal/fixture"
	"shardfs/index"
)

// config has two sound shards that share a key, and then one that is cut short.
func config(t *testing.T) dataset.Config {
	dir := fixture.Dir(t, fixture.Files{
		"0.tar": fixture.Tar("a.x=first", "b.x"),
		"1.tar": fixture.Tar("a.x=second", "c.x=third"),
		"2.tar": fixture.Tar("d.x=" + strings.Repeat("d", 5000))[:2000],
	})
	return dataset.Config{Shards: []string{dir}, Log: new(fixture.Log).Logger()}
}

func TestAListingGivesWhatComesBeforeTheDamage(t *testing.T) {
	var listed []string
	err := List(t.Context(), config(t), index.ListOptions{Match: "[ac]"}, func(shard string, m index.Listed) error {
		listed = append(listed, shard+":"+m.Path)
		return nil
	})
	fixture.Equal(t, listed, "[0.tar:a.x 1.tar:a.x 1.tar:c.x]")
	fixture.Mentions(t, err, "2.tar", "cut short")
}

func TestACopyStopsAtItsMember(t *testing.T) {
	cfg := config(t)
	for member, want := range map[string]string{"a.x": "first", "1/a.x": "second", "/c.x": "third"} {
		var out strings.Builder
		fixture.Check(t, Copy(t.Context(), cfg, member, &out))
		fixture.Equal(t, out.String(), want)
	}
	fixture.Mentions(t, Copy(t.Context(), cfg, "0/c.x", io.Discard), `there is no member "0/c.x"`)
	fixture.Mentions(t, Copy(t.Context(), cfg, "d.x", io.Discard), "2.tar", "cut short")
}
