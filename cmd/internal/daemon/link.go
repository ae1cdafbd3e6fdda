package daemon

import (
	"encoding/json"
	"errors"
	"io"
	"net"
	"os"

	"golang.org/x/sys/unix"
)

// A link joins a supervisor and its server. Messages carry files, of which any may be nil.
type link struct{ conn *net.UnixConn }

type message struct {
	// To a server.
	Stop     bool // unmount and end
	Restarts int
	Mode     Mode

	// To the supervisor, which hands Point on to later servers. A path need not be UTF-8.
	Point   []byte
	LogPath []byte

	Present []bool // whether each of the files is not nil
}

const maxFiles = 16

func openLink(fd int) (link, error) {
	file := os.NewFile(uintptr(fd), "link")
	defer file.Close()
	conn, err := net.FileConn(file)
	if err != nil {
		return link{}, err
	}
	return link{conn.(*net.UnixConn)}, nil
}

func (l link) send(m message, files ...*os.File) error {
	var fds []int
	for _, file := range files {
		m.Present = append(m.Present, file != nil)
		if file == nil {
			continue
		}
		// Fd would make a listener block, for every process that has it.
		raw, err := file.SyscallConn()
		if err == nil {
			err = raw.Control(func(fd uintptr) { fds = append(fds, int(fd)) })
		}
		if err != nil {
			return err
		}
	}
	data, err := json.Marshal(m)
	if err == nil {
		_, _, err = l.conn.WriteMsgUnix(data, unix.UnixRights(fds...), nil)
	}
	return err
}

func (l link) receive() (m message, files []*os.File, err error) {
	data := make([]byte, 32<<10)
	control := make([]byte, unix.CmsgSpace(4*maxFiles))
	n, controls, _, _, err := l.conn.ReadMsgUnix(data, control)
	if err != nil || n == 0 {
		return m, nil, errors.Join(err, io.EOF)
	}
	var fds []int
	messages, _ := unix.ParseSocketControlMessage(control[:controls])
	if len(messages) > 0 {
		fds, _ = unix.ParseUnixRights(&messages[0]) // too few are found out below
	}
	err = json.Unmarshal(data[:n], &m)
	for _, present := range m.Present {
		switch {
		case !present:
			files = append(files, nil)
		case len(fds) == 0:
			return m, files, errors.New("descriptors were lost; raise their limit")
		default:
			files = append(files, os.NewFile(uintptr(fds[0]), "handed over"))
			fds = fds[1:]
		}
	}
	return m, files, err
}
