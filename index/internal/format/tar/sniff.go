package tar

import (
	"bytes"
	"errors"
	"fmt"
)

// otherFileTypes are the files that most often stand where a tar should. The first two
// get here only inside another compressed stream, or around nested shards.
var otherFileTypes = []struct{ prefix, what, remedy string }{
	{"\x1f\x8b", "compressed with gzip", "decompress it with gzip -d"},
	{"\x28\xb5\x2f\xfd", "compressed with zstd", "decompress it with zstd -d"},
	{"\xfd7zXZ\x00", "compressed with xz", "decompress it with xz -d, and if need be compress it with pzstd or pigz"},
	{"BZh", "compressed with bzip2", "decompress it with bzip2 -d, and if need be compress it with pzstd or pigz"},
	{"\x04\x22\x4d\x18", "compressed with lz4", "decompress it with lz4 -d, and if need be compress it with pzstd or pigz"},
	{"PK\x03\x04", "a zip archive", "unzip it and pack the files with tar"},
	{"version https://git-lfs", "a Git LFS pointer", "fetch the data with git lfs pull"},
	{"PAR1", "a Parquet file", "write its rows out as files and pack those with tar"},
	{"\x1f\x9d", "compressed with compress (.Z)", "decompress it with gzip -d, and if need be compress it with pzstd or pigz"},
	{"LZIP", "compressed with lzip", "decompress it with lzip -d, and if need be compress it with pzstd or pigz"},
	{"\x89LZO", "compressed with lzop", "decompress it with lzop -d, and if need be compress it with pzstd or pigz"},
	{"\x5d\x00\x00", "compressed with lzma", "decompress it with xz -d, and if need be compress it with pzstd or pigz"},
	{"7z\xbc\xaf", "a 7z archive", "extract it and pack the files with tar"},
	{"Rar!\x1a", "a RAR archive", "extract it and pack the files with tar"},
	{`{"`, "JSON text", "if that is a server's error message, fetch the shard again"},
	{"<", "an HTML or XML page", "its download failed, so fetch it again"},
}

// notTar explains a file whose first block is no tar header.
func notTar(head []byte) error {
	head = bytes.TrimLeft(bytes.TrimPrefix(head, []byte("\ufeff")), " \t\r\n")
	for _, f := range otherFileTypes {
		if bytes.HasPrefix(head, []byte(f.prefix)) {
			return fmt.Errorf("not a tar archive: it is %s; %s", f.what, f.remedy)
		}
	}
	return errors.New("not a tar archive: it starts with neither a tar header nor a TFRecord; check the path, or " + remedy)
}
