package daemon

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"shardfs/cmd/internal/console"
)

// Every user can read a process's arguments, but not its environment. So an argument with
// a secret goes there, under argVariable and its number.
const argVariable = "_SHARDFS_ARG_"

// RestoreArgs puts back the arguments that the process which started this one has hidden.
func RestoreArgs() {
	for i := range os.Args {
		arg, hidden := os.LookupEnv(argVariable + strconv.Itoa(i))
		if hidden {
			os.Args[i] = arg
			_ = os.Unsetenv(argVariable + strconv.Itoa(i)) // it cannot fail
		}
	}
}

// selfCommand returns this command line, with the same standard output and error. It runs the very
// program that is running, even if its file has been replaced or is in another mount namespace.
func selfCommand() *exec.Cmd {
	cmd := exec.CommandContext(context.Background(), "/proc/self/exe")
	cmd.Args = slices.Clone(os.Args)
	cmd.Env = os.Environ()
	cmd.Stdout = os.Stdout
	cmd.Stderr = os.Stderr
	for i := 1; i < len(os.Args); i++ {
		arg := os.Args[i]
		shown := console.WithoutSecrets(arg)
		if isHeader(arg, os.Args[i-1]) {
			shown = "(hidden)"
		}
		if shown != arg {
			cmd.Args[i] = shown
			cmd.Env = append(cmd.Env, argVariable+strconv.Itoa(i)+"="+arg)
		}
	}
	return cmd
}

// isHeader reports whether an argument holds the value of --header, given the one before it.
func isHeader(arg, before string) bool {
	isJoined := strings.HasPrefix(arg, "--header=") || strings.HasPrefix(arg, "-H") && arg != "-H"
	return isJoined || before == "-H" || before == "--header"
}

// startLinked starts a command with a socket to this process. It returns our end, and gives the
// child the number of its own in a variable.
func startLinked(cmd *exec.Cmd, variable string, kind int) (int, error) {
	// The child's end is inherited under its own number, as ExtraFiles would
	// replace a descriptor that the user may have named, as in @/dev/fd/3.
	pair, err := unix.Socketpair(unix.AF_UNIX, kind, 0)
	if err != nil {
		return -1, err
	}
	unix.CloseOnExec(pair[0])
	cmd.Env = append(cmd.Env, variable+"="+strconv.Itoa(pair[1]))
	if err := errors.Join(cmd.Start(), unix.Close(pair[1])); err != nil {
		_ = unix.Close(pair[0])
		return -1, err
	}
	return pair[0], nil
}
