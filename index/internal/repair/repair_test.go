package repair

import (
	"errors"
	"io"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"shardfs/index/internal/file"
	"shardfs/index/internal/table"
	"shardfs/index/internal/tree"
)

// A fake makes files that have no bytes, and counts its repairs.
type fake struct {
	repairs int
	failure error
}

func (f *fake) open() *Index {
	rebuild := func(*file.File) (*file.File, error) {
		f.repairs++
		return &file.File{Origin: file.Origin{Path: "repaired"}}, f.failure
	}
	return New(new(file.File), false, rebuild, slog.New(slog.DiscardHandler))
}

func needsRepair(t *tree.Tree) { table.Require(t.Path == "repaired", table.ErrChecksum) }

func TestOperationsThatMeetTheSameDamageShareOneRepair(t *testing.T) {
	var f fake
	x := f.open()
	errs := make(chan error)
	for range 8 {
		go func() { errs <- x.Do(needsRepair) }()
	}
	for range 8 {
		if err := <-errs; err != nil {
			t.Error(err)
		}
	}
	if f.repairs != 1 {
		t.Errorf("%d repairs", f.repairs)
	}
}

func TestAFailedRepairIsTriedAgainAfterAPause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := fake{failure: io.ErrClosedPipe}
		x := f.open()
		for range 3 {
			if err := x.Do(needsRepair); !errors.Is(err, io.ErrClosedPipe) || f.repairs != 1 {
				t.Fatalf("got %v after %d repairs", err, f.repairs)
			}
		}
		f.failure = nil
		time.Sleep(pause) // on the test's own clock
		if err := x.Do(needsRepair); err != nil {
			t.Error(err)
		}
	})
}

func TestAMalformedIndexIsNotRebuiltAtEveryRequest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var f fake
		x := f.open()
		for range 3 {
			if err := x.Do(func(*tree.Tree) { panic(table.Damage("nonsense")) }); err == nil || f.repairs != 1 {
				t.Fatalf("got %v after %d repairs", err, f.repairs)
			}
		}
	})
}

func TestAnOperationWithoutDamageDoesNotWaitForARepair(t *testing.T) {
	x := new(fake).open()
	x.mu.Lock()
	defer x.mu.Unlock()
	if err := x.Do(func(*tree.Tree) {}); err != nil {
		t.Error(err)
	}
}
