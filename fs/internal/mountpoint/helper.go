package mountpoint

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"

	"golang.org/x/sys/unix"
)

var optionEscaper = strings.NewReplacer(`\`, `\\`, `,`, `\,`)

// attachByHelper has the setuid helper mount, and receives the connection from
// it over a socket.
func attachByHelper(path, source, options string) (int, error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return -1, err
	}
	defer unix.Close(pair[0])
	theirs := os.NewFile(uintptr(pair[1]), "socket")
	options = fmt.Sprintf("ro,nosuid,nodev,subtype=%s,fsname=%s,%s", subtype, optionEscaper.Replace(source), options)
	if err := errors.Join(runHelper(theirs, "-o", options, "--", path), theirs.Close()); err != nil {
		return -1, err
	}

	control := make([]byte, unix.CmsgSpace(4))
	_, n, _, _, err := unix.Recvmsg(pair[0], make([]byte, 1), control, unix.MSG_CMSG_CLOEXEC)
	if err != nil {
		return -1, err
	}
	if messages, _ := unix.ParseSocketControlMessage(control[:n]); len(messages) == 1 {
		if fds, _ := unix.ParseUnixRights(&messages[0]); len(fds) == 1 {
			return fds[0], nil
		}
	}
	return -1, errors.New("fusermount3 handed over no connection")
}

func runHelper(socket *os.File, args ...string) error {
	helper := findHelper()
	if helper == "" {
		return errors.New("that needs root or fusermount3; install the fuse3 package, or in a container add --cap-add SYS_ADMIN")
	}
	cmd := exec.CommandContext(context.Background(), helper, args...)
	cmd.Env = []string{"LC_ALL=C", "_FUSE_COMMFD=3"}
	if socket != nil {
		cmd.ExtraFiles = []*os.File{socket}
	}
	output, err := cmd.CombinedOutput()
	switch message := strings.Join(strings.Fields(string(output)), " "); {
	case err == nil || message == "":
		return err
	case strings.Contains(message, "busy"):
		return unix.EBUSY
	default:
		return errors.New(message)
	}
}

func findHelper() string {
	for _, name := range []string{"fusermount3", "/bin/fusermount3", "fusermount", "/bin/fusermount"} {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	return ""
}
