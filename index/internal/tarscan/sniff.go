package tarscan

import (
	"bytes"
	"errors"
	"fmt"
)

// impostors are the files that most often stand where a plain tar should.
var impostors = []struct{ prefix, what, remedy string }{
	{"\x1f\x8b", "compressed with gzip", "decompress it with gzip -d"},
	{"\x28\xb5\x2f\xfd", "compressed with zstd", "decompress it with zstd -d"},
	{"\xfd7zXZ\x00", "compressed with xz", "decompress it with xz -d"},
	{"BZh", "compressed with bzip2", "decompress it with bzip2 -d"},
	{"PK\x03\x04", "a zip archive", "unzip it and pack the files with tar"},
	{"version https://git-lfs", "a Git LFS pointer", "fetch the data with git lfs pull"},
	{"<", "an HTML or XML page", "its download failed, so fetch it again"},
}

// notTar explains a file whose first block is no tar header.
func notTar(head []byte) error {
	head = bytes.TrimLeft(bytes.TrimPrefix(head, []byte("\ufeff")), " \t\r\n")
	for _, f := range impostors {
		if bytes.HasPrefix(head, []byte(f.prefix)) {
			return fmt.Errorf("not a plain tar archive: it is %s; %s", f.what, f.remedy)
		}
	}
	return errors.New("not a tar archive: it does not start with a tar header; check the path, or " + remedy)
}
