// Package config builds a policy from settings files, profiles and flags.
//
// The layers are the user's file, the project's, a named file, the profile and
// the flags. A project's file is a layer only once the user has trusted its
// content; until then it can take access away, and nothing else.
package config

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/policy/hostenv"
	"github.com/sbx/sbx/policy/realpath"
)

// Sources says what to load. The zero value is what sbx run reads with no flags.
type Sources struct {
	// Workspace is the project's directory. If it is empty, Load finds one from Dir: see Config.Workspace.
	Workspace string
	// Dir is where the work starts; empty means the current directory.
	Dir string
	// Env gives HOME, the XDG directories and SBX_PROFILE; nil means this process's.
	Env []string
	// Profile is chosen over $SBX_PROFILE and the files' own choice.
	Profile string
	// File is one more settings file, or forgia's deny.toml. It is trusted.
	File string
	// EnvFiles add variables, as the function of that name does. Like File,
	// they are taken from the current directory.
	EnvFiles []string
	// Flags is the last layer. Its zero fields change nothing.
	Flags policy.Policy
}

// Route says how the commands of one kind of conversation run.
type Route struct {
	// Profile is a value for Sources.Profile.
	Profile string
	// Approval has a person approve each command before it starts.
	Approval bool
}

// Config is what the sources add up to.
type Config struct {
	Policy policy.Policy
	// Workspace is that of the sources, else the directory of the nearest trusted project file
	// that has workspace = ".", else their Dir, unless that would lift a protection.
	Workspace string
	// Router is by kind of conversation. A kind that is missing is refused.
	Router map[string]Route
	// Notice is one line for after a failed run: what an untrusted project file
	// or an env file held that was left out, and keys that slipped into a table.
	// It is empty if there are none.
	Notice string

	inForce stack
}

// load adds up the files, whose paths are read, and the other sources.
func (s Sources) load(env hostenv.Env, files []*file, read []string) (_ *Config, err error) {
	c := &Config{inForce: stack{}}
	if c.Router, err = router(files); err != nil {
		return nil, err
	}
	notices, err := c.inForce.build(s, files, env)
	if err != nil {
		return nil, err
	}
	all := c.inForce.settings(settings{Policy: s.Flags})
	c.Policy = all.Policy
	if held := c.inForce["hide_home"]; len(held) > 0 && held[0].value == false {
		c.Policy.OpenHome = true
	}
	c.Policy.Settings = slices.Concat(s.Flags.Settings, read)
	for _, name := range s.EnvFiles {
		full, err := realpath.Absolute(hostenv.ExpandHome(name, env.Home()))
		if err != nil {
			return nil, unreadable(name, err)
		}
		all.envFiles = append(all.envFiles, full)
	}
	if len(all.envFiles) > 0 {
		var withheld []string
		if c.Policy, withheld, err = EnvFiles(c.Policy, s.Workspace, env, all.envFiles...); err != nil {
			return nil, err
		}
		if len(withheld) > 0 {
			notices = append(notices, fmt.Sprintf("withheld from the env file: %s (pass one with --env NAME)", list(withheld)))
		}
	}
	c.Notice = strings.Join(notices, "; ")
	return c, nil
}

// files returns the settings files, weakest first, and the paths to protect.
func (s Sources) files(env hostenv.Env) (files []*file, protect []string, err error) {
	if files, err = findUserFile(env); err != nil {
		return nil, nil, err
	}
	// A workspace that cannot be found is for the policy to refuse.
	if workspace, err := realpath.Existing(s.Workspace); err == nil {
		projects, err := findProjectFiles(workspace, env)
		if err != nil {
			return nil, nil, err
		}
		files = append(files, projects...)
	}
	for _, f := range files {
		if f.role == projectFile {
			// The workspace's own name need not be text that a policy can hold.
			protect = append(protect, f.up+ProjectFile)
		} else {
			protect = append(protect, f.name)
		}
	}
	if s.File == "" {
		return files, protect, nil
	}
	s.File = hostenv.ExpandHome(s.File, env.Home())
	named := &file{name: s.File, role: namedFile}
	var full string
	if named.raw, full, err = readNamed(s.File); err != nil {
		return nil, nil, err
	}
	if full != "" {
		protect = append(protect, full)
	}
	target, _ := realpath.Existing(s.File) // a pipe has none
	if i := slices.IndexFunc(files, func(f *file) bool { return f.name == target }); i >= 0 {
		// Naming a file that is read anyway moves it up, and trusts it for this run.
		named = files[i]
		named.role, named.untrusted = namedFile, false
		return append(slices.Delete(files, i, i+1), named), protect, nil
	}
	return append(files, named), protect, named.parse()
}

// build lays the sources over each other, and says what was left out.
func (s stack) build(from Sources, files []*file, env hostenv.Env) (notices []string, _ error) {
	for _, f := range files {
		if !f.untrusted {
			s.apply(f.entries)
		}
		notices = append(notices, f.slips...)
	}
	name, asked := from.Profile, place{name: "--profile"}
	if name == "" {
		name, asked = env.Get("SBX_PROFILE"), place{name: "$SBX_PROFILE"}
	}
	chosen := s["profile"]
	projectMayChoose := name == "" && (len(chosen) == 0 || chosen[0].from.role <= projectFile)
	if name == "" && len(chosen) > 0 {
		name, asked = chosen[0].text(), chosen[0].place()
	}
	layers, err := profileLayers(files, name, asked)
	if err != nil {
		return nil, err
	}
	nameProject(layers, from.Workspace)
	given := flagEntries(from.Flags)
	if err := misread(given); err != nil {
		return nil, err
	}
	for _, layer := range append(layers, given) {
		s.apply(layer)
	}
	for _, f := range files {
		if f.role != projectFile {
			continue
		}
		if f.untrusted {
			if err := f.spellOutNarrowProfile(projectMayChoose); err != nil {
				return nil, err
			}
		}
		leftOut := s.narrow(f, env)
		if f.untrusted && slices.ContainsFunc(f.profiles, func(p profile) bool { return p.name == name }) {
			leftOut = append(leftOut, "profiles")
		}
		if len(leftOut) > 0 {
			notices = append(notices, fmt.Sprintf("%s is new or changed, so what widens in it was left out: %s (%s)", f.name, list(leftOut), f.trustHint()))
		}
	}
	return notices, s.conflict()
}

// list joins the first few names.
func list(names []string) string {
	const most = 8
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}

// Origin says where an entry of a list such as deny_read or allow_host was
// written: FILE:LINE, a built-in profile, or the flag. The entry is spelled as
// in Config.Policy; an empty one asks for a key's single value, as of policy or
// net. The key may be spelled as its flag. The answer is empty for a default.
func (c *Config) Origin(key, entry string) string {
	for _, e := range slices.Backward(c.inForce[strings.ReplaceAll(strings.TrimPrefix(key, "--"), "-", "_")]) {
		if entry == "" || entry == cmp.Or(e.text(), fmt.Sprint(e.value)) {
			return e.place().String()
		}
	}
	return ""
}
