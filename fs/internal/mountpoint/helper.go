package mountpoint

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"regexp"
	"strings"

	"golang.org/x/sys/unix"
)

// attachByHelper has the setuid helper mount, and receives the connection from
// it over a socket.
func attachByHelper(path string, o Options) (int, error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return -1, err
	}
	defer unix.Close(pair[0])
	theirs := os.NewFile(uintptr(pair[1]), "socket")
	options := o.forFusermount()
	if err := errors.Join(runHelper(theirs, "-o", options, "--", path), theirs.Close()); err != nil {
		return -1, err
	}

	control := make([]byte, unix.CmsgSpace(4))
	_, n, _, _, err := unix.Recvmsg(pair[0], make([]byte, 1), control, unix.MSG_CMSG_CLOEXEC)
	if err != nil {
		return -1, err
	}
	messages, _ := unix.ParseSocketControlMessage(control[:n])
	if len(messages) == 1 {
		fds, _ := unix.ParseUnixRights(&messages[0])
		if len(fds) == 1 {
			return fds[0], nil
		}
	}
	return -1, errors.New("fusermount3 handed over no connection")
}

var allowsOther = regexp.MustCompile(`(?m)^\s*user_allow_other\s*(#.*)?$`)

func isPrivileged() bool {
	var held [2]unix.CapUserData
	err := unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &held[0])
	return err == nil && held[0].Effective&(1<<unix.CAP_SYS_ADMIN) != 0
}

// CheckAllowOther fails before a long scan where fusermount3 would after it.
func CheckAllowOther() error {
	if isPrivileged() || os.Getuid() == 0 {
		return nil
	}
	const path = "/etc/fuse.conf"
	text, err := os.ReadFile(path)
	if err == nil && !allowsOther.Match(text) || errors.Is(err, os.ErrNotExist) {
		return errors.New("[MountConfig.AllowOther] needs root, or the line user_allow_other in " + path +
			"; ask an administrator to add it")
	}
	return nil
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
	message := strings.Join(strings.Fields(string(output)), " ")
	switch {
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
		path, err := exec.LookPath(name)
		if err == nil {
			return path
		}
	}
	return ""
}
