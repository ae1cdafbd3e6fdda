package section

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"shardfs/index/internal/scratch"
	"shardfs/index/internal/table"
)

func open(w *Writer, runs ...Run) *Section {
	lists := NewLists(w.arena)
	for _, run := range runs {
		lists.Runs.Append(run)
	}
	data, id, counts := w.Finish(lists)
	return Open(table.Open(data, id), 3, &counts)
}

func TestWhatIsWrittenIsFoundListedAndNumbered(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	w := NewWriter(scratch.New(""))
	var paths []string
	for sample := range 100 {
		key := fmt.Sprint(strings.Repeat("d/", r.IntN(3)), sample)
		paths = append(paths, key+".cls", key+".jpg")
		first := w.Add(&Member{Path: key + ".cls"}, InSample|FirstInSample, 0)
		w.SetNextInSample(first, w.Add(&Member{Path: key + ".jpg"}, InSample, 0))
	}
	s := open(w)
	var cursor Cursor
	for number, row := range s.Members() {
		found, _ := s.Find(row.Parent(), s.Name(row))
		sample, _ := s.SampleNumber(number)
		first, _ := cursor.FirstMember(s, sample)
		main, _ := s.MainMember(first, []string{"JPG"}, false)
		if s.Path(row) != paths[number] || found != MemberRef(number) || sample != number/2 || first != number&^1 || main != first+1 {
			t.Fatalf("member %d: %q, ref %d, sample %d from %d with main %d", number, s.Path(row), found, sample, first, main)
		}
	}
	listed := 0
	for dir := range uint64(3) {
		for range s.Children(dir, 0) {
			listed++
		}
	}
	if listed != len(paths)+2 {
		t.Errorf("%d entries are listed", listed)
	}
}

func TestALoopOrAnImpossibleSizeIsDamage(t *testing.T) {
	for name, spoil := range map[string]func(*Writer){
		"a listing that loops":           func(w *Writer) { w.members.At(1).next = MemberRef(0) },
		"a directory that is its parent": func(w *Writer) { w.dir(1).parent = 1 },
		"the root below a directory":     func(w *Writer) { w.dir(1).firstEntry = DirRef(0) },
		"a sample that loops":            func(w *Writer) { w.members.At(1).nextInSample = 1<<32 - 1 },
		"a negative size":                func(w *Writer) { w.members.At(0).Size = -1 },
		"headers before the shard":       func(w *Writer) { w.members.At(0).HeaderBlocks = 1 },
		"a huge header checksum":         func(w *Writer) { w.members.At(0).HeaderChecksum = &Checksum{Size: 1 << 40} },
		"a huge generated member": func(w *Writer) {
			w.members.At(0).Content = Content{StoredSize: 1 << 40, Runs: &RunRange{0, 1}}
			w.members.At(0).flags |= Generated
		},
	} {
		w := NewWriter(scratch.New(""))
		w.Add(&Member{Path: "d/a"}, 0, 0)
		w.Add(&Member{Path: "d/b"}, 0, 0)
		spoil(w)
		s := open(w, Run{Size: 1 << 40})
		damage := table.Guard(func() {
			for ref, row := range s.Children(1, 0) {
				s.Path(row)
				row.Bounds()
				row.HeaderChecksum()
				s.InputRuns(row)
				s.MainMember(ref.Number(), nil, false)
			}
		})
		if damage == nil {
			t.Errorf("%s goes unnoticed", name)
		}
	}
}
