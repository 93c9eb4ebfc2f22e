//go:build unix

package approval

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"runtime"
	"sync"
	"syscall"
	"time"
)

const (
	// patience is how long a program that is stopped can keep a caller waiting.
	patience = 5 * time.Second
	// maxCall is the largest datagram that macOS carries by default.
	maxCall = 2048
)

// open returns the directory, if it is this user's alone.
func (d SocketDir) open() (*os.File, error) {
	dir, err := os.Open(string(d))
	if err != nil {
		return nil, err
	}
	info, err := dir.Stat()
	if err != nil || int(info.Sys().(*syscall.Stat_t).Uid) != os.Geteuid() || info.Mode().Perm()&0o077 != 0 {
		_ = dir.Close()
		return nil, fmt.Errorf("%q is open to another user: remove it, or set XDG_STATE_HOME to a folder of your own", string(d))
	}
	return dir, nil
}

// address gets around the limit on a socket's path, where the system has a way.
func address(dir *os.File, name string) string {
	if runtime.GOOS == "linux" {
		return fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), name)
	}
	return dir.Name() + "/" + name
}

// proof is the file that has to exist for a call to count.
func (d SocketDir) proof(data []byte) string { return fmt.Sprintf("%s/%x", d, sha256.Sum256(data)) }

// Publish shows the manager's questions at the dir, until stop is called.
func (m *Manager) Publish(d SocketDir) (stop func(), err error) {
	if d == "" {
		return nil, errors.New("questions have no place to be kept: set HOME or XDG_STATE_HOME to a full path")
	}
	if err := os.MkdirAll(string(d), 0o700); err != nil {
		return nil, fmt.Errorf("%w: set XDG_STATE_HOME to a writable folder", err)
	}
	dir, err := d.open()
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	name := rand.Text()[:12]
	conn, err := net.ListenUnixgram("unixgram", &net.UnixAddr{Name: address(dir, name)})
	if err != nil {
		return nil, fmt.Errorf("listen in %q: %w: set XDG_STATE_HOME to a short path on a local disk", string(d), err)
	}
	var replying sync.WaitGroup
	replying.Go(func() {
		for {
			data, rights := make([]byte, maxCall), make([]byte, syscall.CmsgSpace(4))
			n, rightsLen, _, _, err := conn.ReadMsgUnix(data, rights)
			if err != nil {
				return
			}
			replying.Go(func() { m.take(d, data[:n], rights[:rightsLen]) })
		}
	})
	return func() {
		_ = os.Remove(string(d) + "/" + name) // the next caller removes what is left
		_ = conn.Close()
		replying.Wait() // an answer can end the program before its sender has the reply
	}, nil
}

// take serves one call. The reply goes into a pipe that came with it.
func (m *Manager) take(d SocketDir, data, rights []byte) {
	messages, _ := syscall.ParseSocketControlMessage(rights)
	if len(messages) == 0 {
		return
	}
	fds, _ := syscall.ParseUnixRights(&messages[0])
	for _, fd := range fds {
		_ = syscall.SetNonblock(fd, true) // for the deadline
		pipe := os.NewFile(uintptr(fd), "reply")
		var c call
		if _, err := os.Lstat(d.proof(data)); err == nil && json.Unmarshal(data, &c) == nil {
			_ = pipe.SetDeadline(time.Now().Add(patience))
			_ = json.NewEncoder(pipe).Encode(m.reply(c)) // the caller may have left
		}
		_ = pipe.Close()
	}
}

// callAll sends a call to every program at the dir, and returns the replies.
func (d SocketDir) callAll(c call) ([]reply, error) {
	dir, err := d.open()
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer dir.Close()
	c.Nonce = rand.Text()
	data, _ := json.Marshal(c) // it holds only text and flags
	entries, err := dir.ReadDir(-1)
	if err = cmp.Or(err, os.WriteFile(d.proof(data), nil, 0o600)); err != nil {
		return nil, fmt.Errorf("%w: run this in your own terminal, outside any sandbox", err)
	}
	defer os.Remove(d.proof(data)) //nolint:errcheck // it stands for this one call
	replies := make([]reply, len(entries))
	var calling sync.WaitGroup
	for i, entry := range entries {
		if entry.Type() != fs.ModeSocket {
			continue
		}
		calling.Go(func() {
			if to := address(dir, entry.Name()); errors.Is(callOne(to, data, &replies[i]), syscall.ECONNREFUSED) {
				_ = os.Remove(to) // its program was killed
			}
		})
	}
	calling.Wait()
	return replies, nil
}

func callOne(to string, data []byte, into *reply) error {
	conn, err := net.DialUnix("unixgram", nil, &net.UnixAddr{Name: to})
	if err != nil {
		return err
	}
	defer conn.Close()
	raw, err := conn.SyscallConn()
	if err != nil {
		return err
	}
	ours, theirs, err := os.Pipe()
	if err != nil {
		return err
	}
	defer ours.Close()
	deadline := time.Now().Add(patience)
	_, _ = conn.SetDeadline(deadline), ours.SetDeadline(deadline)
	// WriteMsgUnix refuses a datagram socket that is connected.
	late := raw.Write(func(fd uintptr) bool {
		err = syscall.Sendmsg(int(fd), data, syscall.UnixRights(int(theirs.Fd())), nil, 0)
		return err != syscall.EAGAIN
	})
	if err = cmp.Or(late, err, theirs.Close()); err != nil {
		return err
	}
	return json.NewDecoder(ours).Decode(into)
}
