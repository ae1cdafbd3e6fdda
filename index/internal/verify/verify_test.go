package verify_test

import (
	"io"
	"strings"
	"testing"

	"shardfs/index/internal/shardtest"
	"shardfs/index/internal/verify"
)

func TestEachKindOfFault(t *testing.T) {
	archive := shardtest.Tar("a.x", "b.x", "c.x", "d.x")
	records := shardtest.Records(4)
	flip := func(data []byte, offsets ...int) []byte {
		for _, at := range offsets {
			data = shardtest.Flip(data, at)
		}
		return data
	}
	for name, test := range map[string]struct {
		indexed, now []byte
		fail         error
		want         string
	}{
		"nothing":             {archive, archive, nil, ""},
		"two runs of members": {archive, flip(archive, 512, 1536, 3584), nil, "checksum:a.x checksum:d.x"},
		"two headers":         {archive, flip(archive, 1024, 3072), nil, "damaged: damaged: checksum:b.x checksum:d.x"},
		"a cut":               {archive, archive[:3072], nil, "no-end-marker: checksum:d.x index:"},
		"a compressed member": {shardtest.Gzip(archive), shardtest.Gzip(flip(archive, 512)), nil, "checksum:a.x"},
		"two records": {records, flip(records, 13, len(records)-5), nil,
			"damaged: damaged: checksum:0-00000000.json checksum:0-00000003.json"},
		"a failed read": {archive, archive, io.ErrClosedPipe, "unreadable:"},
	} {
		listings := shardtest.Listings(t, shardtest.Build(t, shardtest.Serve(test.indexed).Config()))
		server := shardtest.Serve(test.now)
		server.Fail = map[int]error{0: test.fail}
		reports, _, err := verify.Shards(t.Context(), verify.Config{Set: server.Set(false), Listings: listings})
		shardtest.Check(t, err)
		var got []string
		for _, fault := range reports[0].Faults {
			got = append(got, fault.Kind+":"+fault.Member)
		}
		// Compressed data may change its size too, which is a further fault.
		matches := strings.HasPrefix(strings.Join(got, " "), test.want) && (got == nil) == (test.want == "")
		if !matches || reports[0].Compared != (test.fail == nil) {
			t.Errorf("%s: got %q, compared %v", name, got, reports[0].Compared)
		}
	}
}
