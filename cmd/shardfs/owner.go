package main

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os/user"
	"strconv"
)

// An idFlag is a user or a group, by number or by name.
type idFlag struct {
	value **uint32
	kind  string
}

// number returns the id of a name, or else the text itself.
func (f idFlag) number(text string) string {
	_, err := strconv.ParseUint(text, 10, 64)
	switch {
	case err == nil:
	case f.kind == "USER":
		account, err := user.Lookup(text)
		if err == nil {
			return account.Uid
		}
	default:
		group, err := user.LookupGroup(text)
		if err == nil {
			return group.Gid
		}
	}
	return text
}

func (f idFlag) Set(text string) error {
	id, err := strconv.ParseUint(f.number(text), 10, 32)
	if err != nil || id == math.MaxUint32 {
		return errors.New("want a number, or a name from /etc/passwd or /etc/group")
	}
	*f.value = new(uint32(id))
	return nil
}

func (f idFlag) String() string {
	if *f.value == nil {
		return ""
	}
	return fmt.Sprint(**f.value)
}

func (f idFlag) Type() string { return f.kind }

type umaskFlag struct{ value *fs.FileMode }

func (u umaskFlag) Set(text string) error {
	mask, err := strconv.ParseUint(text, 8, 9)
	*u.value = fs.FileMode(mask)
	if err != nil {
		return errors.New("want octal digits, such as 027")
	}
	return nil
}

func (u umaskFlag) String() string { return fmt.Sprintf("%o", uint32(*u.value)) }
func (umaskFlag) Type() string     { return "MASK" }
