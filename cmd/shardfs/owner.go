package main

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os/user"
	"strconv"

	"shardfs/cmd/internal/daemon"
)

const nobody = 65534

// An idFlag is a user or a group, by number or by name.
type idFlag struct {
	value **uint32
	kind  string
}

func (f idFlag) Set(text string) error {
	number := text
	if _, err := strconv.ParseUint(text, 10, 64); err != nil && f.kind == "USER" {
		if account, err := user.Lookup(text); err == nil {
			number = account.Uid
		}
	} else if err != nil {
		if group, err := user.LookupGroup(text); err == nil {
			number = group.Gid
		}
	}
	id, err := strconv.ParseUint(number, 10, 32)
	if err != nil && daemon.IsServer() {
		id, err = nobody, nil // the name has gone since the mount began, whose numbers count
	}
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
	if *u.value = fs.FileMode(mask); err != nil {
		return errors.New("want octal digits, such as 027")
	}
	return nil
}

func (u umaskFlag) String() string { return fmt.Sprintf("%o", uint32(*u.value)) }
func (umaskFlag) Type() string     { return "MASK" }
