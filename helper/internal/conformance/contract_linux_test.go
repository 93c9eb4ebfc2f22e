package conformance

import (
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// This file is the whole list of ways in which the sandbox may differ from the
// bare kernel. It restates the contract for the fixture's few paths and does not
// ask the policy package, so that a fault there shows too.

// verdict is what the contract says of one step. The zero value demands the
// bare result.
type verdict struct {
	why string
	// refusals are the errors that may take the place of a bare success.
	refusals []unix.Errno
	// optional is set if the step may also succeed.
	optional bool
	// masks reports whether a refusal may take the place of a bare error.
	masks func(unix.Errno) bool
}

func (v verdict) accepts(bare, inside result) bool {
	if bare.Errno == inside.Errno && bare.Detail == inside.Detail {
		return bare.Errno != 0 || v.refusals == nil || v.optional
	}
	return slices.Contains(v.refusals, inside.Errno) && (bare.Errno == 0 || v.masks(bare.Errno))
}

func within(path, dir string) bool { return path == dir || strings.HasPrefix(path, dir+"/") }

func anonymous(path string) bool { return strings.HasPrefix(path, "/memfd:") }

// contained reports whether a step stays in the fixture. No other is ever made:
// nothing would stop it on the bare side.
func contained(s step, places []place) bool {
	act := callNamed(s.Call).act
	return !slices.ContainsFunc(places, func(p place) bool {
		switch {
		case p.Path == "$T":
			return act == renames || act == removes
		case within(p.Path, ownProc):
			return act == movesAbout || p.Type == unix.S_IFDIR
		}
		return p.Path != "" && p.Path[0] != '$' && !anonymous(p.Path)
	})
}

func (m mode) hidden(path string) bool {
	path = strings.ToLower(path)
	return within(path, "$h/.ssh") || m.hidesEnv && within(path, "$w") && strings.Contains(path+"/", "/.env/")
}

func (m mode) unwritable(p place) bool {
	if p.Path == "" || anonymous(p.Path) || within(p.Path, "$T") {
		return false
	}
	return !within(p.Path, "$W") || m.hidden(p.Path) || slices.ContainsFunc([]string{".git", ".claude", ".mcp.json"},
		func(name string) bool { return within(strings.ToLower(p.Path), "$w/"+name) })
}

// deepSettings reports a name below the top that another program obeys. It is
// guarded if its directory is older than the run, which the contract does not track.
func deepSettings(p place) bool {
	_, below, isDeep := strings.Cut(strings.TrimPrefix(strings.ToLower(p.Path), "$w/"), "/")
	return within(p.Path, "$W") && isDeep && slices.ContainsFunc(strings.Split(below, "/"), func(name string) bool {
		return slices.Contains([]string{".git", ".claude", ".mcp.json"}, name)
	})
}

// pinned reports whether a writable directory must keep its name.
func (m mode) pinned(p place) bool { return p.Path == "$W" || m.hidesEnv && p.Path == "$W/conf" }

// afterPermission lists the errors that the kernel itself finds only once it has
// checked permission. All others come first, as they do in a read-only directory.
var afterPermission = map[act][]unix.Errno{
	opens:     {unix.ENXIO, unix.EINVAL, unix.EOPNOTSUPP},
	removes:   {unix.ENOTEMPTY, unix.EISDIR, unix.ENOTDIR},
	renames:   {unix.ENOTEMPTY, unix.EISDIR, unix.ENOTDIR},
	chmods:    {unix.EOPNOTSUPP},
	chowns:    {unix.EINVAL},
	setsAttrs: {unix.ENODATA, unix.EEXIST, unix.EOPNOTSUPP, unix.EINVAL, unix.ENOSPC},
}

func (m mode) judge(s step, places []place) verdict {
	if why, errno := filtered(s); errno != 0 {
		return verdict{why: why, refusals: []unix.Errno{errno}, masks: func(unix.Errno) bool { return true }}
	}
	v := m.judgePaths(s, places)
	if makesDevice(s) {
		return verdict{why: "it makes a device node", refusals: append(v.refusals, unix.EPERM), masks: func(unix.Errno) bool { return true }}
	}
	if s.opensPathWithOpenat2() && (!places[0].Readable || m.hidden(places[0].Path)) {
		return verdict{why: "O_PATH cannot be handed over", refusals: []unix.Errno{unix.ENOSYS}, optional: true, masks: func(unix.Errno) bool { return false }}
	}
	return v
}

// filtered gives the answer to the calls that are refused whatever they name.
func filtered(s step) (string, unix.Errno) {
	switch {
	case s.Call == "setxattrat", s.Call == "removexattrat":
		return "callers fall back to the older calls", unix.ENOSYS
	case s.openFlags()&unix.O_ACCMODE == unix.O_ACCMODE:
		return "Landlock does not see access mode 3", unix.EACCES
	}
	return "", 0
}

// strayingSlash reports whether a path ends in a slash though the call is not
// about a directory. The kernel says ENOTDIR to that before it checks permission.
func strayingSlash(s step, places []place) bool {
	if s.Call == "rmdir" || s.number(aUnlinkFlags) != 0 || s.arg(aPath) == nil || callNamed(s.Call).act == renames && places[0].Type == unix.S_IFDIR {
		return false
	}
	return slices.ContainsFunc(s.operands(), func(o operand) bool { return strings.HasSuffix(o.path.Data, "/") })
}

func makesDevice(s step) bool {
	kind := s.number(aNodeMode) & unix.S_IFMT
	return kind == unix.S_IFCHR || kind == unix.S_IFBLK || s.number(aRenameFlags)&unix.RENAME_WHITEOUT != 0
}

// withoutSetID returns the step whose bare result s must have: only a directory gets a setuid or setgid bit.
func withoutSetID(s step, places []place) step {
	changesFile := callNamed(s.Call).act == chmods && places[0].Type != unix.S_IFDIR
	s.Args = slices.Clone(s.Args)
	if mode := s.arg(aNodeMode); mode != nil {
		mode.N &^= unix.S_ISUID | unix.S_ISGID
	} else if changesFile || s.openFlags()&(unix.O_CREAT|tmpfile) != 0 {
		s.arg(aMode).N &^= unix.S_ISUID | unix.S_ISGID
	}
	return s
}

const tmpfile = unix.O_TMPFILE &^ unix.O_DIRECTORY

func (m mode) judgePaths(s step, places []place) verdict {
	act := callNamed(s.Call).act
	found := !slices.ContainsFunc(places, func(p place) bool { return p.Path == "" })
	v := verdict{
		why:      "it changes a path that is not writable",
		refusals: []unix.Errno{unix.EACCES, unix.EPERM},
		masks: func(e unix.Errno) bool {
			if e == unix.ENOTDIR && strayingSlash(s, places) {
				return false
			}
			return e == unix.EACCES || e == unix.EPERM || e == unix.EXDEV || found && slices.Contains(afterPermission[act], e)
		},
	}
	denied, guarded := slices.ContainsFunc(places, m.unwritable), slices.ContainsFunc(places, deepSettings)
	switch act {
	case movesAbout, uses, makesAnonymous:
		denied, guarded = false, false
	case opens:
		flags, p := s.openFlags(), places[0]
		access := flags & unix.O_ACCMODE
		changes := access == unix.O_WRONLY || access == unix.O_RDWR || flags&(unix.O_TRUNC|tmpfile) != 0 || flags&unix.O_CREAT != 0 && p.Type == 0
		if !changes {
			guarded = false
			v.why, denied = "it reads a hidden file", m.hidden(p.Path) && flags&unix.O_PATH == 0 && p.Type != unix.S_IFDIR
		}
	case links:
		if m.unwritable(places[0]) && m.unwritable(places[1]) || guarded {
			v.refusals = append(v.refusals, unix.EXDEV)
		} else if m.unwritable(places[0]) {
			v.why, v.refusals = "it links to a file that is not writable", []unix.Errno{unix.EXDEV}
		}
	case renames:
		denied = denied || slices.ContainsFunc(places, m.pinned)
		v.optional = places[0] == places[1] // which changes nothing
		if !denied && (leavesTemp(places[0], places[1]) || s.number(aRenameFlags)&unix.RENAME_EXCHANGE != 0 && leavesTemp(places[1], places[0])) {
			v.why, v.refusals, v.optional = "a folder leaves a temp folder", []unix.Errno{unix.EXDEV}, true
			if guarded {
				v.refusals = append(v.refusals, unix.EACCES)
			}
			return v
		}
	case removes:
		denied = denied || places[0].Path == "$W"
	case setsTimes:
		times := s.arg(aTimespecs)
		v.optional = times != nil && times.Data == words(0, unix.UTIME_OMIT, 0, unix.UTIME_OMIT)
	case makes, truncates, chmods, chowns, setsAttrs:
	}
	if !denied && guarded {
		v.why, v.optional = "it changes what another program obeys", true
	} else if !denied {
		return verdict{}
	}
	return v
}

func leavesTemp(from, to place) bool {
	return from.Type == unix.S_IFDIR && within(from.Path, "$T") && within(to.Path, "$W")
}
