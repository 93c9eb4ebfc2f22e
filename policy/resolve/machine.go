package resolve

import (
	"cmp"
	"fmt"
	"path"
	"runtime"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/policy/hostenv"
	"github.com/sbx/sbx/policy/pattern"
	"github.com/sbx/sbx/policy/realpath"
)

// machine finds paths. It knows nothing of rules.
type machine struct {
	Host
	*realpath.Cache
	// workspace is where Host.Workspace leads.
	workspace realpath.Result
	// homes are real paths, and home is the first of them, or "".
	homes []string
	home  string
	// listings are by directory, and crowded by home and name. See listing.go.
	listings map[string]listing
	crowded  map[[2]string]string
}

const otherWorkspace = "name a project's folder with --workspace, or use --policy read-only"

// inspect checks the policy, and finds the homes and the workspace. room is the number of paths to expect.
func inspect(p policy.Policy, h Host, room int) (*machine, error) {
	if err := p.Validate(); err != nil {
		return nil, err
	}
	h.OS = cmp.Or(h.OS, runtime.GOOS)
	m := &machine{Host: h, Cache: realpath.NewCache(room)}
	if m.homes = h.Env.Homes(m.Cache); len(m.homes) > 0 {
		m.home = m.homes[0]
	}
	m.workspace = m.Follow(h.Workspace)
	if !path.IsAbs(h.Workspace) || !m.workspace.IsDir() {
		why := "is not a folder"
		if m.workspace.Absent() {
			why = "does not exist"
		} else if m.workspace.Err != nil {
			why = fmt.Sprintf("cannot be reached (%v)", m.workspace.Err)
		}
		return nil, policy.Invalid("workspace %q %s: name an existing folder with --workspace", h.Workspace, why)
	}
	if p.Name() == policy.WorkspaceWrite && m.tooWide(m.workspace.Path) {
		return nil, policy.Invalid("workspace %q is or holds the home folder, too much to make writable: %s", h.Workspace, otherWorkspace)
	}
	// Most paths lie in one of these.
	m.Shortcut(m.workspace.Path)
	for _, home := range m.homes {
		m.Shortcut(home)
	}
	return m, nil
}

// holdsHome reports whether p is a home directory, or lies above one.
func (m *machine) holdsHome(p string) bool {
	return slices.ContainsFunc(m.homes, func(home string) bool { return policy.Within(home, p) })
}

func (m *machine) tooWide(p string) bool { return p == "/" || m.holdsHome(p) }

// absolute reads a path as a Policy means it.
func (m *machine) absolute(text string) string {
	return hostenv.Absolute(text, m.workspace.Path, m.home)
}

// badTilde reports a leading ~ that absolute would leave as it is.
func (m *machine) badTilde(text string) bool {
	return strings.HasPrefix(text, "~") && hostenv.ExpandHome(text, m.home) == text
}

// locate splits a user's path or glob into its literal directory and the rest.
// A name that exists as written, such as app/[id], is no glob.
func (m *machine) locate(text string) (at realpath.Result, glob string, err error) {
	if m.badTilde(text) {
		return at, "", policy.Invalid("cannot expand %q: only ~ and ~/ work, and they need $HOME; give the full path", text)
	}
	at = m.Follow(m.absolute(text))
	existsAsWritten := at.Err == nil && !strings.ContainsAny(text, "*?")
	if !pattern.IsGlob(text) || existsAsWritten {
		return at, "", nil
	}
	if err := pattern.CheckSize(text); err != nil {
		return at, "", policy.Invalid("%w", err)
	}
	base, glob := doublestar.SplitPattern(strings.TrimRight(text, "/"))
	if !doublestar.ValidatePattern(glob) || path.Clean("/"+glob) != "/"+glob {
		return at, "", policy.Invalid("glob %q is malformed: close its brackets, and keep . and .. before the first wildcard", text)
	}
	return m.Follow(m.absolute(base)), glob, nil
}

// existingDirAbove returns the nearest directory above p that exists.
func (m *machine) existingDirAbove(p string) string {
	for p = path.Dir(p); !m.Follow(p).IsDir(); {
		p = path.Dir(p)
	}
	return p
}

// ServerBeside is the program that sbx serve executes, outside any sandbox.
func ServerBeside(self string) string { return path.Dir(self) + "/sbx-serve" }
