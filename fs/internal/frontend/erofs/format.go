package erofs

// This file encodes the structures of EROFS, which the kernel's fs/erofs/erofs_fs.h defines.
// All numbers are little-endian. An image is laid out like this:
//
//	0      our own header (cached.go), where the kernel expects a boot sector
//	1024   the superblock
//	1152   a slot for each device, which is a file that holds shards
//	       the root's inode, in the second block of the metadata area
//	       an inode for each member, in the order of the shards
//	       the other directories, and the targets of symbolic links
//
// An inode's number, its nid, is its offset in the metadata area in units of 32 bytes.

import (
	"encoding/binary"
	"io/fs"
	"math/bits"
	"time"

	"shardfs/fs/internal/osutil"
)

var le = binary.LittleEndian

const (
	// A block is as large as a tar's, so that every member starts at one.
	blockBits = 9
	blockSize = 1 << blockBits

	superblockAt   = 1024
	superblockSize = 128
	deviceSlotSize = 128
	nidUnit        = 32
	inodeSize      = 64
	direntSize     = 12

	// A member's inode is followed by its one chunk index, and by padding up to the next nid.
	memberSlotSize = 96

	maxNameLen = 255

	// MaxDevices is how many files an image can point into.
	MaxDevices = 1<<16 - 1

	// maxDeviceSize follows from block numbers of 32 bits, and maxMemberSize from the largest chunk.
	maxDeviceSize = (1<<32 - 1) * blockSize
	maxMemberSize = 1 << (blockBits + 31)
)

func blocksFor(size int64) int64 { return (size + blockSize - 1) / blockSize }

// A superblock describes the image and its devices.
type superblock struct {
	rootNID     uint64
	inodes      int64
	size        int64
	metadataAt  int64
	deviceSizes []int64
}

func (s superblock) encode() []byte {
	const magic, chunkedFiles, deviceTable = 0xe0f5e1e2, 4, 8
	b := make([]byte, superblockSize+len(s.deviceSizes)*deviceSlotSize)
	le.PutUint32(b[0:], magic)
	b[12] = blockBits
	le.PutUint16(b[14:], uint16(s.rootNID))
	le.PutUint64(b[16:], uint64(s.inodes))
	le.PutUint32(b[36:], uint32(blocksFor(s.size)))
	le.PutUint32(b[40:], uint32(s.metadataAt/blockSize))
	le.PutUint32(b[80:], chunkedFiles|deviceTable)
	le.PutUint16(b[86:], uint16(len(s.deviceSizes)))
	le.PutUint16(b[88:], (superblockAt+superblockSize)/deviceSlotSize)
	for i, size := range s.deviceSizes {
		le.PutUint32(b[superblockSize+i*deviceSlotSize+64:], uint32(blocksFor(size)))
	}
	return b
}

// A layout says where an inode's data is.
type layout uint16

const (
	inBlocks     layout = 0 // of the image
	tailInline   layout = 2 // in blocks, but the last lies right after the inode
	inOneChunk   layout = 4 // on a device
	extendedForm        = 1 // the form of an inode that has its own mtime
)

type inode struct {
	layout   layout
	mode     fs.FileMode
	size     int64
	dataAt   int64 // in the image, or for a chunk in its device
	device   int   // from 0
	uid, gid uint32
	modTime  int64
	links    uint32
}

// encode fills the start of b, which must be zeroed and have room for a chunk index if there is one.
func (n inode) encode(b []byte) {
	modTime := time.Unix(0, n.modTime)
	le.PutUint16(b[0:], uint16(n.layout)<<1|extendedForm)
	le.PutUint16(b[4:], uint16(osutil.UnixMode(n.mode)))
	le.PutUint64(b[8:], uint64(n.size))
	le.PutUint32(b[16:], uint32(n.dataAt/blockSize))
	le.PutUint32(b[24:], n.uid)
	le.PutUint32(b[28:], n.gid)
	le.PutUint64(b[32:], uint64(modTime.Unix()))
	le.PutUint32(b[40:], uint32(modTime.Nanosecond()))
	le.PutUint32(b[44:], n.links)
	if n.layout != inOneChunk {
		return
	}
	const hasIndexes = 0x20
	chunkBits := bits.Len64(uint64(blocksFor(n.size) - 1))
	le.PutUint32(b[16:], uint32(chunkBits)|hasIndexes)
	le.PutUint16(b[inodeSize+2:], uint16(n.device+1)) // 0 is the image itself
	le.PutUint32(b[inodeSize+4:], uint32(n.dataAt/blockSize))
}

// appendDirent appends an entry of a directory block. A block has its entries first, and then their names.
func appendDirent(b []byte, nid uint64, nameAt int, mode fs.FileMode) []byte {
	const regular, directory, symlink = 1, 2, 7
	fileType := byte(regular)
	switch mode.Type() {
	case fs.ModeDir:
		fileType = directory
	case fs.ModeSymlink:
		fileType = symlink
	}
	b = le.AppendUint64(b, nid)
	b = le.AppendUint16(b, uint16(nameAt))
	return append(b, fileType, 0)
}
