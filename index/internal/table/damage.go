package table

import (
	"runtime"
	"runtime/debug"
)

// Damage is the value that readers of a blob panic with when its bytes cannot be used.
// Guard recovers it, so that an operation checks for errors once and not at every field.
type Damage string

func (d Damage) Error() string { return string(d) }

// With these two kinds of Damage, the bytes are not the ones that were written. With any
// other kind, the checksums match but the content makes no sense.
const (
	ErrChecksum   Damage = "a page fails its checksum"
	ErrUnreadable Damage = "a page cannot be read"
)

// Require panics with the given damage unless ok is true.
func Require(ok bool, otherwise Damage) {
	if !ok {
		panic(otherwise)
	}
}

// Guard runs op and returns the Damage that it panicked with, if any. A memory fault
// becomes ErrUnreadable: it means that a mapped file was cut, or that its disk failed.
func Guard(op func()) (damage error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case Damage:
			damage = cause
		case interface {
			runtime.Error
			Addr() uintptr
		}:
			damage = ErrUnreadable
		default:
			panic(cause)
		}
	}()
	op()
	return nil
}
