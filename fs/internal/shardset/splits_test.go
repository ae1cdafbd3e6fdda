package shardset

import (
	"strings"
	"testing"
)

func TestSplitsByName(t *testing.T) {
	for names, want := range map[string]string{
		"0.tar 1.tar": "train train", "shard-0.tar val-0.tar": "train validation", "train-0.tar extra.tar contest.tar": "train other other",
		"train/train-0.tar val/train-0.tar": "train validation", "train/test_tube.tar val/bullet_train.tar": "train validation",
		"trainval-0.tar test-0.tar eval-0.tar": "train test validation", "inTrain-0.tar inVal-0.tar": "train validation",
		"trainset/0.tar testset/0.tar train2017/0.tar":                                   "train test train",
		"a.tar b.tar c.tar d.tar e.tar f.tar g.tar h.tar bullet_train.tar test_tube.tar": strings.TrimSpace(strings.Repeat("train ", 10)),
	} {
		if got := strings.Join(Splits("/data", strings.Fields(names), false), " "); got != want {
			t.Errorf("%s: got %s, want %s", names, got, want)
		}
	}
	if got := Splits("/data/val", []string{"bullet_train.tar", "test_tube.tar"}, true); strings.Join(got, " ") != "validation validation" {
		t.Errorf("classes in val/: got %s", got)
	}
}
