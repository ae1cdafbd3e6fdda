package tar

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"shardfs/index/internal/window"
)

// scan returns the members before the end or the first error.
// It panics unless a stream of the same bytes reads the same.
func scan(data []byte) (members []Member, closed bool, err error) {
	members, closed, err = scanFrom(window.OnFile(bytes.NewReader(data), int64(len(data))))
	streamed, streamHasEndMarker, streamErr := scanFrom(window.OnStream(bytes.NewReader(data)))
	if err != nil && len(streamed) == len(members)+1 {
		streamed = streamed[:len(members)] // a stream shows a cut only after the member
	}
	if !slices.EqualFunc(members, streamed, func(a, b Member) bool { return reflect.DeepEqual(a, b) }) || closed != streamHasEndMarker || (err == nil) != (streamErr == nil) {
		panic(fmt.Sprint("a file gives ", members, closed, err, " and a stream ", streamed, streamHasEndMarker, streamErr))
	}
	return members, closed, err
}

func scanFrom(in *window.Window) (members []Member, closed bool, err error) {
	s := newScanner(in)
	for {
		m, err := s.Next()
		if errors.Is(err, io.EOF) {
			return members, s.HasEndMarker(), nil
		} else if err != nil {
			return members, false, err
		}
		members = append(members, m)
	}
}

var kinds = map[byte]Kind{
	tar.TypeDir: Directory, tar.TypeLink: HardLink, tar.TypeSymlink: Symlink,
	tar.TypeChar: Special, tar.TypeBlock: Special, tar.TypeFifo: Special,
}

// reference returns the members that archive/tar finds before it stops.
func reference(data []byte) (members []Member) {
	in := bytes.NewReader(data)
	position := func() int64 { return in.Size() - int64(in.Len()) }
	for r := tar.NewReader(in); ; {
		start := (position() + 511) / 512 * 512
		h, err := r.Next()
		if err != nil {
			return members
		}
		m := Member{
			Name: h.Name, Kind: kinds[h.Typeflag], Mode: uint16(h.Mode & 0o7777),
			Start: start, Offset: position(), ModTime: h.ModTime.UnixNano(),
		}
		if m.Kind == HardLink || m.Kind == Symlink {
			m.Target = h.Linkname
		}
		if m.Size, err = io.Copy(io.Discard, io.LimitReader(r, in.Size())); err != nil {
			return members
		}
		if h.Typeflag != tar.TypeXGlobalHeader {
			members = append(members, m)
		}
	}
}

func randomName(r *rand.Rand, format tar.Format) string {
	words := []string{"a", "cat", "001.jpg", "x y", "k=v\n", strings.Repeat("n", 49), strings.Repeat("m", 100), "猫", "\xff\xe9"}
	depth := 8
	if format == tar.FormatUSTAR {
		words, depth = words[:6], 4
	}
	parts := make([]string, 1+r.IntN(depth))
	for i := range parts {
		parts[i] = words[r.IntN(len(words))]
	}
	return strings.Join(parts, "/")
}

// randomArchive has archive/tar write n members in a mix of all formats.
func randomArchive(t testing.TB, seed uint64, n, maxSize int) []byte {
	t.Helper()
	r := rand.New(rand.NewPCG(seed, 0))
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	var err error
	for range n {
		if r.IntN(10) == 0 {
			err = errors.Join(err, w.WriteHeader(&tar.Header{Typeflag: tar.TypeXGlobalHeader, PAXRecords: map[string]string{"comment": "c"}}))
		}
		h := &tar.Header{
			Format:   []tar.Format{tar.FormatUSTAR, tar.FormatGNU, tar.FormatPAX}[r.IntN(3)],
			Typeflag: "0000007123456"[r.IntN(13)], Mode: r.Int64N(0o1000), ModTime: time.Unix(r.Int64N(1<<33), 0),
		}
		h.Name = randomName(r, h.Format)
		if h.Format != tar.FormatUSTAR && r.IntN(2) == 0 {
			// GNU writes these in base 256, and PAX as records.
			h.Uid, h.ModTime = 1<<30, time.Unix(r.Int64N(18e9)-9e9, r.Int64N(1e9))
		}
		switch kinds[h.Typeflag] {
		case File:
			h.Size = int64([]int{0, 1, 511, 512, 513, r.IntN(maxSize)}[r.IntN(6)])
		case HardLink, Symlink:
			if h.Linkname = randomName(r, h.Format); h.Format == tar.FormatUSTAR {
				h.Linkname = h.Linkname[:min(len(h.Linkname), 100)]
			}
		}
		headerErr := w.WriteHeader(h)
		// Zeros, since data that looks like an end marker is the hardest to tell from one.
		_, dataErr := w.Write(make([]byte, h.Size))
		err = errors.Join(err, headerErr, dataErr)
	}
	if err := errors.Join(err, w.Close()); err != nil {
		t.Fatal(err)
	}
	return out.Bytes()
}

var endMarker = make([]byte, 1024)

// entry makes a ustar header and its data. Each patch overwrites part of the header.
func entry(flag byte, name, data string, patches ...patch) []byte {
	b := make([]byte, 512+(len(data)+511)/512*512)
	copy(b[512:], data)
	fields := []patch{{0, name}, {100, "0000644"}, {124, fmt.Sprintf("%011o", len(data))}, {136, "00000000000"}, {156, string(flag)}, {257, "ustar\x0000"}}
	for _, p := range append(fields, patches...) {
		copy(b[p.at:], p.text)
	}
	setChecksum(b, func(c byte) int { return int(c) })
	return b
}

type patch struct {
	at   int
	text string
}

func setChecksum(b []byte, value func(byte) int) {
	copy(b[148:], "        ")
	sum := 0
	for _, c := range b[:512] {
		sum += value(c)
	}
	copy(b[148:], fmt.Sprintf("%06o\x00", sum))
}

func pax(flag byte, records ...string) []byte {
	var text string
	for _, record := range records {
		n := len(record) + 2
		text += fmt.Sprintf("%d %s\n", n+len(fmt.Sprint(n+len(fmt.Sprint(n)))), record)
	}
	return entry(flag, "PaxHeader", text)
}

func wantWhole(t *testing.T, data []byte, want []Member) {
	t.Helper()
	if got, closed, err := scan(data); err != nil || !closed || !slices.Equal(got, want) {
		t.Fatalf("closed %t, error %v\n got %#v\nwant %#v", closed, err, got, want)
	}
}

func TestRandomArchivesReadAsArchiveTarReadsThem(t *testing.T) {
	for seed := range uint64(45) {
		// Large members make the scanner change how far it reads ahead.
		data := randomArchive(t, seed, 30, []int{2000, 20_000, 300_000}[seed%3])
		want := reference(data)
		if len(want) != 30 {
			t.Fatalf("seed %d: archive/tar finds %d members", seed, len(want))
		}
		wantWhole(t, data, want)
	}
}

func TestConcatenatedArchivesAreReadToTheEndWhateverTheirPadding(t *testing.T) {
	for _, record := range []int{512, 4096, 10240, 512 << 10} {
		var data []byte
		var want []Member
		for seed, n := range []int{0, 5, 0, 1, 5} {
			if n == 0 && record > 10240 {
				continue // it would only lengthen the padding before it
			}
			part := randomArchive(t, uint64(seed), n, 2000)
			for _, m := range reference(part) {
				m.Start, m.Offset = m.Start+int64(len(data)), m.Offset+int64(len(data))
				want = append(want, m)
			}
			if data = append(data, part...); n > 0 {
				data = append(data, make([]byte, (record-len(data)%record)%record)...)
			}
		}
		if got, closed, err := scan(data); err != nil || !closed && record <= 10240 || !slices.Equal(got, want) {
			t.Errorf("records of %d: closed %t, error %v, %d of %d members", record, closed, err, len(got), len(want))
		}
	}
}

func TestHeadersThatArchiveTarDoesNotWrite(t *testing.T) {
	signed := entry('0', "\xe9t\xe9", "")
	setChecksum(signed, func(c byte) int { return int(int8(c)) })
	file := entry('0', "a", "")
	for name, c := range map[string]struct {
		data []byte
		want Member
	}{
		"a size in base 256":       {entry('0', "a", "abc", patch{124, "\x80" + strings.Repeat("\x00", 10) + "\x03"}), Member{Name: "a", Offset: 512, Size: 3}},
		"a size between spaces":    {entry('0', "a", "abc", patch{124, "         3  "}), Member{Name: "a", Offset: 512, Size: 3}},
		"a signed checksum":        {signed, Member{Name: "\xe9t\xe9", Offset: 512}},
		"a directory of V7":        {entry(0, "d/", "", patch{257, "\x00\x00\x00\x00\x00\x00\x00\x00"}), Member{Name: "d/", Kind: Directory, Offset: 512}},
		"a link that has a size":   {entry('1', "a", "", patch{124, "00000001000"}, patch{157, "b"}), Member{Name: "a", Target: "b", Kind: HardLink, Offset: 512}},
		"an unknown type":          {entry('Z', "a", "abc"), Member{Name: "a", Offset: 512, Size: 3}},
		"GNU times, not a prefix":  {entry('0', "a", "", patch{257, "ustar  \x00"}, patch{345, "14000000000"}), Member{Name: "a", Offset: 512}},
		"a PAX size":               {slices.Concat(pax('x', "size=3"), entry('0', "a", "abc", patch{124, "00000000000"})), Member{Name: "a", Offset: 1536, Size: 3}},
		"a PAX header of Solaris":  {slices.Concat(pax('X', "path=b"), file), Member{Name: "b", Offset: 1536}},
		"a global time":            {slices.Concat(pax('g', "mtime=1.5"), file), Member{Name: "a", Start: 1024, Offset: 1536, ModTime: 1.5e9}},
		"a global time taken back": {slices.Concat(pax('g', "mtime=1"), pax('g', "mtime="), file), Member{Name: "a", Start: 2048, Offset: 2560}},
		"PAX records taken back":   {slices.Concat(pax('x', "path=b", "size=9", "path=", "size="), file), Member{Name: "a", Offset: 1536}},
	} {
		c.want.Mode = 0o644
		t.Run(name, func(t *testing.T) { wantWhole(t, slices.Concat(c.data, endMarker), []Member{c.want}) })
	}
}

func TestACutArchiveNeverPassesForAWholeOne(t *testing.T) {
	data := slices.Concat(
		pax('g', "comment=c"), entry('0', "zeros", string(endMarker)), pax('x', "path=b"), entry('0', "a", "abc"),
		entry('L', "././@LongLink", "long\x00"), entry('5', "d", ""))
	whole := reference(data)
	for size := range len(data) + 512 {
		got, closed, err := scan(append(data, endMarker...)[:size])
		if closed || !slices.Equal(got, whole[:len(got)]) {
			t.Fatalf("cut at %d: closed %t, members %+v", size, closed, got)
		}
		if n := len(got); n > 0 && got[n-1].Offset+got[n-1].Size > int64(size) {
			t.Fatalf("cut at %d: %+v reaches past the end", size, got[n-1])
		}
		if n := len(got); err == nil && n < len(whole) && whole[n].Start != int64(size) {
			t.Fatalf("cut at %d, inside %q: no error", size, whole[n].Name)
		}
	}
}

func TestAnyChangedByteOfAHeaderIsAnError(t *testing.T) {
	for at := 1024; at < 1536; at++ {
		data := slices.Concat(entry('0', "a", "abc"), entry('0', "b", "abc"), endMarker)
		if at == 1024+155 {
			continue // after the NUL that ends the checksum, and not summed
		}
		data[at] ^= 1
		if _, _, err := scan(data); err == nil || !strings.Contains(err.Error(), `bad checksum at byte 1024, after member "a"`) {
			t.Fatalf("byte %d: got %v", at, err)
		}
	}
}

func TestErrorsNameTheCause(t *testing.T) {
	file := entry('0', "a", "abc")
	large := pax('x', "comment="+strings.Repeat("c", 600<<10))
	for _, c := range []struct {
		want string
		data []byte
	}{
		{"empty", nil},
		{"gzip", []byte("\x1f\x8b\x08\x00")},
		{"zstd", []byte("\x28\xb5\x2f\xfd\x04")},
		{"xz", []byte("\xfd7zXZ\x00\x00")},
		{"bzip2", []byte("BZh91AY&SY")},
		{"a zip archive", []byte("PK\x03\x04\x14\x00")},
		{"Git LFS", []byte("version https://git-lfs.github.com/spec/v1\n")},
		{"HTML", []byte("\ufeff\r\n<!DOCTYPE html>" + strings.Repeat("<p>", 500))},
		{"not a tar archive", bytes.Repeat([]byte("text\n"), 500)},
		{"nothing but zeros", make([]byte, 12<<10)},
		{`"a" ends in zeros that go on to byte 21536`, slices.Concat(entry('0', "a", "abc"+string(make([]byte, 600))), make([]byte, 20_000))},
		{`"a" ends in zeros that go on to byte 21504`, slices.Concat(entry('0', "a", "\x00"), make([]byte, 20<<10), file)},
		{"zeros stand where a header should be at byte 1024", slices.Concat(file, make([]byte, 512), file)},
		{"zeros stand where a header should be at byte 1024", slices.Concat(file, make([]byte, 2<<20), file)},
		{"cut short in a header", slices.Concat(file, endMarker, []byte("junk"))},
		{"bad checksum at byte 1024", slices.Concat(pax('x', "path=b"), endMarker)},
		{"invalid number", entry('0', "a", "", patch{124, "9"})},
		{"invalid number", entry('0', "a", "", patch{124, strings.Repeat("\xff", 12)})},
		{"invalid number", entry('0', "a", "", patch{124, "\x80\x01" + strings.Repeat("\x00", 10)})},
		{`cut short at byte 2048, in member "a"`, slices.Concat(pax('x', "size=9223372036854775807"), file)},
		{`"size" is invalid`, slices.Concat(pax('x', "size=-1"), file)},
		{`"path" is invalid`, slices.Concat(pax('x', "path=a\x00b"), file)},
		{"wrong length", slices.Concat(entry('x', "PaxHeader", "99 path=b\n"), file)},
		{"map is invalid", entry('S', "a", "abc")},
		{"map is invalid", slices.Concat(pax('x', "GNU.sparse.major=1", "GNU.sparse.realsize=9"), file)},
		{"map is invalid", slices.Concat(pax('x', "GNU.sparse.size=9", "GNU.sparse.map=4,2,5,1"), file)},
		{"map is invalid", slices.Concat(pax('x', "GNU.sparse.size=9", "GNU.sparse.map=7,3"), file)},
		{"cut short in a sparse member's map", entry('S', "a", "", patch{482, "\x01"})},
		{"limit of 16 MiB", slices.Concat(pax('x', "GNU.sparse.major=1"), entry('0', "a", "9999\n"+strings.Repeat("1", 17<<20)))},
		{"multi-volume", entry('M', "a", "")},
		{"limit of 1 MiB", slices.Concat(entry('L', "././@LongLink", strings.Repeat("n", 1<<20+1)), file)},
		{"limit of 1 MiB", slices.Concat(large, large, file)},
	} {
		if _, _, err := scan(c.data); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want an error with %q", err, c.want)
		}
	}
}

func TestANameMayTakeTheWholeLimit(t *testing.T) {
	name := strings.Repeat("n", 1<<20)
	wantWhole(t, slices.Concat(entry('L', "././@LongLink", name), entry('0', "a", ""), endMarker), []Member{{Name: name, Mode: 0o644, Offset: 1<<20 + 1024}})
}

func TestAPreallocatedDownloadIsNotHasEndMarker(t *testing.T) {
	if _, closed, _ := scan(slices.Concat(entry('0', "a", "abc"), make([]byte, 12<<10))); closed {
		t.Error("12 KiB of zeros pass for padding")
	}
}

func TestAFileThatShrinksUnderTheScanIsAnError(t *testing.T) {
	if _, err := newScanner(window.OnFile(bytes.NewReader(nil), 2048)).Next(); !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("got %v", err)
	}
}

// FuzzScan lets the scanner refuse what archive/tar accepts, and read on where
// that stops. It must never lose a member in silence, or give it other bytes.
func FuzzScan(f *testing.F) {
	for seed := range uint64(12) {
		f.Add(randomArchive(f, seed, 2, 100))
	}
	f.Add(slices.Concat(pax('x', "size=3", "path=b", "mtime=-1.5"), entry('0', "a", "abc"), endMarker, entry('2', "c", "")))
	f.Add(slices.Concat(pax('x', "GNU.sparse.size=9", "GNU.sparse.map=0,1,5,2"), entry('0', "a", "abc")))
	f.Add(slices.Concat(pax('x', "GNU.sparse.major=1", "GNU.sparse.realsize=9"), entry('0', "a", "1\n2\n3\n"+string(make([]byte, 506))+"abc")))
	f.Add(entry('S', "a", "abc", patch{386, "4"}, patch{398, "3"}, patch{483, "7"}))
	f.Fuzz(func(t *testing.T, data []byte) {
		// Without mended checksums hardly any mutation would get past the first check.
		data = slices.Clone(data)
		for block := range slices.Chunk(data, 512) {
			if len(block) == 512 && string(block[257:262]) == "ustar" {
				setChecksum(block, func(c byte) int { return int(c) })
			}
		}
		got, _, err := scan(data)
		end := int64(0)
		for _, m := range got {
			if m.Start < end || m.Offset <= m.Start || m.Size < 0 || m.Size > int64(len(data))-m.Offset {
				t.Fatalf("%+v does not lie between byte %d and the end", m, end)
			}
			end = m.Offset + m.Size
		}
		for i, want := range reference(data) {
			if i == len(got) && err != nil || isDisputed(data, want) {
				return
			}
			if i == len(got) {
				t.Fatalf("%+v is lost without an error", want)
			}
			// archive/tar applies no global time, and does not clamp.
			if want.ModTime = got[i].ModTime; got[i] != want {
				t.Fatalf("\n got %#v\nwant %#v", got[i], want)
			}
		}
	})
}

// isDisputed reports whether a member has a form on which tar readers differ.
func isDisputed(data []byte, m Member) bool {
	var flags []byte
	for block := range slices.Chunk(data[m.Start:m.Offset], 512) {
		if len(block) < 512 || (*header)(block).checksumOK() {
			flags = append(flags, block[min(156, len(block)-1)])
		}
	}
	last := data[m.Offset-512:]
	return last[156] == typeSparse || !slices.Contains([]string{"", "x", "L", "K", "LK", "KL"}, string(flags[:max(len(flags)-1, 0)])) ||
		strings.IndexByte("XDV", last[156]) >= 0 || // vendors' types that archive/tar takes for files
		strings.HasSuffix(m.Name, "/") && last[156] != tar.TypeDir ||
		string(last[257:263]) == "ustar " && last[345]|last[357] != 0 || // a prefix, to archive/tar alone
		bytes.Contains(data[m.Start:m.Offset], []byte("GNU.sparse.")) ||
		bytes.Contains(data[:m.Start], []byte("GNU.sparse."))
}
