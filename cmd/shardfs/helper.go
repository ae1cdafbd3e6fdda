package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"shardfs/cmd/internal/console"
	"shardfs/cmd/internal/daemon"
)

// mount(8) runs this program as mount.shardfs for "mount -t shardfs" and for fstab:
//
//	mount.shardfs SHARDS MOUNTPOINT [-sfnv] [-N NAMESPACE] [-o OPTIONS] [-t TYPE]
func isHelper(program string) bool { return strings.HasPrefix(filepath.Base(program), "mount.") }

// The exit statuses of mount(8).
const (
	helperMisuse  = 1
	helperFailure = 32
)

// ignoredOptions are for mount(8) and systemd, or change nothing in a mount that is
// always read-only, nosuid and nodev.
var ignoredOptions = strings.Fields(`
	defaults auto noauto nofail _netdev comment helper uhelper
	user nouser users nousers owner noowner group nogroup
	ro rw suid nosuid dev nodev default-permissions seclabel silent loud mand nomand
	atime noatime relatime norelatime strictatime nostrictatime diratime nodiratime
	lazytime nolazytime iversion noiversion sync async dirsync`)

// labelOptions give the files a label of SELinux or Smack.
var labelOptions = strings.Fields(`
	context fscontext defcontext rootcontext
	smackfsdef smackfsfloor smackfshat smackfsroot smackfstransmute`)

// reservedFlags are the flags of shardfs mount that only the helper itself may set.
var reservedFlags = []string{"foreground", "source", "kernel-option"}

// A helperCall is what mount(8) has asked for.
type helperCall struct {
	args      []string // of the equivalent shardfs command
	fake      bool     // only check the arguments
	namespace string   // the file of the mount namespace to mount in, if it is not ours
}

func (a *app) runAsHelper(ctx context.Context) int {
	call, err := parseHelperCall(os.Args[1:], a.mountCommand().Flags())
	if err == nil && call.fake {
		err = a.mountCommand().ParseFlags(call.args)
	}
	if err != nil {
		a.log.Error(err.Error())
		return helperMisuse
	}
	if call.fake {
		return 0
	}
	if call.namespace != "" {
		err = daemon.EnterMountNamespace(call.namespace)
		if err != nil {
			a.log.Error(err.Error())
			return helperFailure
		}
	}
	os.Args = append([]string{"shardfs"}, call.args...)
	helperStatus := [...]int{0: 0, 1: helperFailure, 2: helperMisuse}
	return helperStatus[a.execute(ctx)]
}

// parseHelperCall parses a helper's arguments. known are the flags of shardfs mount.
func parseHelperCall(args []string, known *pflag.FlagSet) (helperCall, error) {
	var call helperCall
	flags := pflag.NewFlagSet("mount.shardfs", pflag.ContinueOnError)
	flags.Usage = func() {}
	options := flags.StringArrayP("options", "o", nil, "")
	sloppy := flags.BoolP("sloppy", "s", false, "")
	flags.BoolVarP(&call.fake, "fake", "f", false, "")
	flags.StringVarP(&call.namespace, "namespace", "N", "", "")
	flags.BoolP("no-mtab", "n", false, "")
	flags.BoolP("verbose", "v", false, "")
	flags.BoolP("read-only", "r", false, "")
	flags.BoolP("read-write", "w", false, "")
	flags.StringP("types", "t", "", "")
	err := flags.Parse(args)
	if err != nil || flags.NArg() != 2 {
		return call, errors.New("usage: mount -t shardfs [-o OPTIONS] SHARDS MOUNTPOINT")
	}
	mountFlags, err := optionsToFlags(splitOptions(strings.Join(*options, ",")), known, *sloppy)
	if err != nil {
		return call, err
	}
	shards, point := flags.Arg(0), flags.Arg(1)
	call.args = slices.Concat(
		[]string{"mount", "--source=" + console.WithoutSecrets(shards)},
		mountFlags,
		[]string{"--foreground=false", "--", shards, point},
	)
	return call, nil
}

// optionsToFlags turns mount options into flags of shardfs mount. Of two opposite options,
// such as noexec and exec, the later one holds. If sloppy is set, unknown ones are skipped.
func optionsToFlags(options []string, known *pflag.FlagSet, sloppy bool) ([]string, error) {
	const noSymFollow = "--kernel-option=nosymfollow"
	var flags []string
	for _, option := range options {
		name, value, hasValue := strings.Cut(option, "=")
		if name != "_netdev" {
			name = strings.ReplaceAll(name, "_", "-")
		}
		flag := known.Lookup(name)
		switch {
		case name == "remount":
			return nil, errors.New("a mount cannot be changed; unmount it, and mount it again")
		case option == "" || slices.Contains(ignoredOptions, name) || strings.HasPrefix(strings.ToLower(name), "x-"):
		case option == "exec":
			flags = append(flags, "--noexec=false")
		case option == "nosymfollow":
			flags = append(flags, noSymFollow)
		case option == "symfollow":
			flags = slices.DeleteFunc(flags, func(earlier string) bool { return earlier == noSymFollow })
		case slices.Contains(labelOptions, name):
			flags = append(flags, "--kernel-option="+option)
		case flag == nil || slices.Contains(reservedFlags, name):
			if !sloppy {
				return nil, fmt.Errorf("unknown option %q; the options are the flags of shardfs mount, "+
					"and a value with a comma needs double quotes", name)
			}
		case hasValue:
			flags = append(flags, "--"+name+"="+value)
		case flag.NoOptDefVal == "":
			return nil, fmt.Errorf("the option %s needs a value", name)
		default:
			flags = append(flags, "--"+name)
		}
	}
	return flags, nil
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
