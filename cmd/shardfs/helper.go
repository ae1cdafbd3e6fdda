package main

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"shardfs/cmd/internal/console"
)

// mount(8) runs this program as mount.shardfs for "mount -t shardfs" and for fstab:
//
//	mount.shardfs SHARDS MOUNTPOINT [-sfnv] [-o OPTIONS] [-t TYPE]
func isHelper(program string) bool { return strings.HasPrefix(filepath.Base(program), "mount.") }

// The exit statuses of mount(8).
const (
	helperMisuse  = 1
	helperFailure = 32
)

// othersOptions are for mount(8) and systemd, or change nothing in a mount that is
// always read-only, nosuid and nodev.
var othersOptions = strings.Fields(`defaults ro rw suid nosuid dev nodev exec auto noauto user users nouser owner group nofail _netdev comment
	atime noatime relatime norelatime strictatime nostrictatime diratime nodiratime lazytime nolazytime sync async dirsync default-permissions`)

// helperArgs turns a helper's arguments into those of the mount command, which has some flags.
func helperArgs(args []string, known *pflag.FlagSet) (mountArgs []string, fake bool, err error) {
	flags := pflag.NewFlagSet("mount.shardfs", pflag.ContinueOnError)
	flags.Usage = func() {}
	options, sloppy := flags.StringArrayP("options", "o", nil, ""), flags.BoolP("sloppy", "s", false, "")
	flags.BoolVarP(&fake, "fake", "f", false, "")
	flags.BoolP("no-mtab", "n", false, "")
	flags.BoolP("verbose", "v", false, "")
	flags.StringP("types", "t", "", "")
	if err := flags.Parse(args); err != nil || flags.NArg() != 2 {
		return nil, false, errors.New("usage: mount -t shardfs [-o OPTIONS] SHARDS MOUNTPOINT")
	}
	mountArgs = []string{"mount", "--source=" + console.WithoutSecrets(flags.Arg(0))}
	for _, option := range splitOptions(strings.Join(*options, ",")) {
		name, value, hasValue := strings.Cut(option, "=")
		if name != "_netdev" {
			name = strings.ReplaceAll(name, "_", "-")
		}
		switch flag := known.Lookup(name); {
		case name == "remount":
			return nil, false, errors.New("a mount cannot be changed; unmount it, and mount it again")
		case option == "" || slices.Contains(othersOptions, name) || strings.HasPrefix(strings.ToLower(name), "x-"):
		case flag == nil || name == "foreground" || name == "source":
			if !*sloppy {
				return nil, false, fmt.Errorf("unknown option %q; the options are the flags of shardfs mount, and a value with a comma needs double quotes", name)
			}
		case hasValue:
			mountArgs = append(mountArgs, "--"+name+"="+value)
		case flag.NoOptDefVal == "":
			return nil, false, fmt.Errorf("the option %s needs a value", name)
		default:
			mountArgs = append(mountArgs, "--"+name)
		}
	}
	return append(mountArgs, "--foreground=false", "--", flags.Arg(0), flags.Arg(1)), fake, nil
}

// splitOptions cuts at the commas that are not in double quotes, and drops those.
func splitOptions(text string) []string {
	options := []string{""}
	for i, part := range strings.Split(text, `"`) {
		pieces := []string{part}
		if i%2 == 0 {
			pieces = strings.Split(part, ",")
		}
		options[len(options)-1] += pieces[0]
		options = append(options, pieces[1:]...)
	}
	return options
}
