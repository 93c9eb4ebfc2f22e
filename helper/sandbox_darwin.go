package helper

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/helper/internal/setup"
	"github.com/sbx/sbx/helper/internal/supervise"
	"github.com/sbx/sbx/helper/protocol"
	"github.com/sbx/sbx/helper/sandboxexec"
	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/policy/hostenv"
	"github.com/sbx/sbx/policy/realpath"
	"github.com/sbx/sbx/seatbelt"
)

// sandbox is the profile and the proxy of one run.
type sandbox struct {
	descriptors []int
	policy      *policy.Resolved
	profile     seatbelt.Profile
	env         []string
	monitor     *monitor
}

func newSandbox(prepared setup.Prepared, j Job, m *monitor, _ *supervise.Supervisor, _ *prefork) (box *sandbox, err error) {
	r := prepared.Policy
	if err := checkSeatbelt(r.Policy); err != nil {
		return nil, err
	}
	if !realpath.Exists(seatbelt.Executable) {
		return nil, fmt.Errorf("cannot keep the guarantee files: this macOS has no %s: use --policy full-access", seatbelt.Executable)
	}
	box = &sandbox{policy: r, env: prepared.Env, monitor: m, descriptors: j.descriptors}
	options := seatbelt.Options{Terminal: terminal()}
	if len(r.Policy.AllowHosts) > 0 {
		// macOS has no public call that names the process behind a connection.
		if options.ProxyPort, box.env, err = startProxy(m, j.Env, prepared, func(net.Conn) bool { return true }); err != nil {
			return nil, err
		}
	}
	box.profile, err = seatbelt.Compile(r, options)
	return box, err
}

// checkSeatbelt refuses what the helper can do only on Linux. What a profile
// cannot do is refused by seatbelt.Compile.
func checkSeatbelt(p policy.Policy) error {
	for _, setting := range []struct {
		used      bool
		name, why string
	}{
		{p.Ask, "--ask", "Seatbelt cannot hold a call for an answer"},
		{len(p.Credentials) > 0, "credentials", "the proxy cannot tell the command from other local programs"},
	} {
		if setting.used {
			return fmt.Errorf("%w: %s cannot be enforced on macOS, where %s: drop it", policy.ErrInvalid, setting.name, setting.why)
		}
	}
	return nil
}

// terminal returns the path of the terminal behind a standard stream, or "".
func terminal() string {
	for fd := range 3 {
		var stream, device unix.Stat_t
		if _, err := unix.IoctlGetWinsize(fd, unix.TIOCGWINSZ); err != nil || unix.Fstat(fd, &stream) != nil {
			continue
		}
		names, _ := filepath.Glob("/dev/ttys*") // the pattern is valid
		for _, name := range names {
			if unix.Stat(name, &device) == nil && device.Rdev == stream.Rdev {
				return name
			}
		}
	}
	return ""
}

func (box *sandbox) start(c supervise.Command) (int, error) {
	// sandbox-exec would report this with a status that a command can have too.
	if path, err := realpath.Existing(c.Path); err == nil {
		q := policy.Request{Op: policy.Read, Path: path}
		if d := box.policy.Decide(q); !d.Allowed {
			box.monitor.denials.Add(q, d)
			return 0, &exec.Error{Name: c.Path, Err: unix.EACCES}
		}
	}
	if err := closeInherited(); err != nil {
		return 0, fmt.Errorf("close inherited descriptors: %w", err)
	}
	keepOpen(box.descriptors)
	// Its execvp makes the name argv[0], and finds the same file if PATH is set.
	program := c.Args[0]
	if _, ok := hostenv.Env(c.Env).Lookup("PATH"); !ok {
		program = c.Path
	}
	c.Path, c.Args = seatbelt.Executable, slices.Concat([]string{seatbelt.Executable}, box.profile.Args(program, c.Args[1:]))
	return supervise.StartBare(c)
}

// closeInherited keeps from the command whatever the caller left open, which
// would lead around the policy.
func closeInherited() error {
	dir, err := os.Open("/dev/fd")
	if err != nil {
		return err
	}
	defer dir.Close()
	names, err := dir.Readdirnames(0)
	for _, name := range names {
		if fd, _ := strconv.Atoi(name); fd > 2 {
			unix.CloseOnExec(fd)
		}
	}
	return err
}

func (box *sandbox) interpret(o protocol.Outcome) protocol.Outcome {
	return sandboxexec.Interpret(o, seatbelt.Executable, box.profile.Args("", nil))
}

func (*sandbox) close() {}
