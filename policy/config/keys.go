package config

import (
	"reflect"
	"slices"

	"github.com/sbx/sbx/policy"
)

// settings is all that keys can set.
type settings struct {
	policy.Policy
	profile  string
	envFiles []string
	// workspace is "." if it is set. Load has read it before the layers are added up.
	workspace string
}

// syntax is how a value, or each item of a list, is written.
type syntax uint8

const (
	asText syntax = iota
	asPath
	asMode
	asGuarantee
	asSwitch
	// asOffSwitch is a switch whose field says that it is off.
	asOffSwitch
	asPort
	asCount
	asSize
	asDuration
	asService
	asCredential
)

// narrowing is when a key takes access away, and so needs no trust.
type narrowing uint8

const (
	never narrowing = iota
	always
	whenOn
	whenOff
	whenLower
	// asAllowlist is when it takes the place of an open network.
	asAllowlist
)

type key struct {
	name    string
	syntax  syntax
	narrows narrowing
	// pointer gives the field that the key sets. A slice makes the key a list.
	pointer func(*settings) any
}

var keys = []key{
	{"policy", asMode, whenLower, func(s *settings) any { return &s.Mode }},
	// A profile can hold any key.
	{"profile", asText, never, func(s *settings) any { return &s.profile }},
	// It makes the directories above the current one writable.
	{"workspace", asText, never, func(s *settings) any { return &s.workspace }},
	{"waive", asGuarantee, never, func(s *settings) any { return &s.Waive }},
	// The log is written from outside the sandbox, and would replace the user's.
	{"audit", asPath, never, func(s *settings) any { return &s.Audit }},
	// A question can be answered with yes, where a denial could not.
	{"ask", asSwitch, whenOff, func(s *settings) any { return &s.Ask }},
	{"ask_timeout", asDuration, never, func(s *settings) any { return &s.AskTimeout }},
	// It would keep a project's denials from the user.
	{"quiet", asSwitch, whenOff, func(s *settings) any { return &s.Quiet }},
	{"ask_command", asText, always, func(s *settings) any { return &s.AskCommands }},
	{"deny_command", asText, always, func(s *settings) any { return &s.DenyCommands }},

	{"write", asPath, never, func(s *settings) any { return &s.Write }},
	{"read", asPath, never, func(s *settings) any { return &s.Read }},
	{"deny_write", asPath, always, func(s *settings) any { return &s.DenyWrite }},
	{"deny_read", asPath, always, func(s *settings) any { return &s.DenyRead }},
	{"mask", asPath, always, func(s *settings) any { return &s.Mask }},
	{"hide_home", asSwitch, whenOn, func(s *settings) any { return &s.HideHome }},
	{"allow_git", asSwitch, whenOff, func(s *settings) any { return &s.AllowGit }},
	{"allow_gpu", asSwitch, whenOff, func(s *settings) any { return &s.AllowGPU }},
	{"roots", asPath, never, func(s *settings) any { return &s.Roots }},

	{"undo", asOffSwitch, whenOff, func(s *settings) any { return &s.NoUndo }},
	// A lower bound would evict the user's history, and a higher one fill the disk.
	{"undo_size", asSize, never, func(s *settings) any { return &s.UndoSize }},
	{"undo_age", asDuration, never, func(s *settings) any { return &s.UndoAge }},

	{"net", asSwitch, whenOff, func(s *settings) any { return &s.Net }},
	{"allow_host", asText, asAllowlist, func(s *settings) any { return &s.AllowHosts }},
	{"allow_port", asPort, never, func(s *settings) any { return &s.AllowPorts }},
	{"allow_localhost", asSwitch, whenOff, func(s *settings) any { return &s.AllowLocalhost }},
	{"allow_socket", asPath, never, func(s *settings) any { return &s.AllowSockets }},

	// Even a fixed value can widen: the sandbox is laid out by HOME and TMPDIR.
	{"env", asText, never, func(s *settings) any { return &s.Env }},
	{"strict_env", asSwitch, whenOn, func(s *settings) any { return &s.StrictEnv }},
	{"env_file", asPath, never, func(s *settings) any { return &s.envFiles }},
	{"credentials", asCredential, never, func(s *settings) any { return &s.Credentials }},
	// A service runs code that the user did not name.
	{"services", asService, never, func(s *settings) any { return &s.Services }},

	{"timeout", asDuration, whenLower, func(s *settings) any { return &s.Limits.Timeout }},
	{"cpu_time", asDuration, whenLower, func(s *settings) any { return &s.Limits.CPUTime }},
	{"memory", asSize, whenLower, func(s *settings) any { return &s.Limits.Memory }},
	{"file_size", asSize, whenLower, func(s *settings) any { return &s.Limits.FileSize }},
	{"pids", asCount, whenLower, func(s *settings) any { return &s.Limits.Pids }},
	{"cpus", asCount, whenLower, func(s *settings) any { return &s.Limits.CPUs }},
}

// keyNamed returns nil for an unknown name.
func keyNamed(name string) *key {
	if i := slices.IndexFunc(keys, func(k key) bool { return k.name == name }); i >= 0 {
		return &keys[i]
	}
	return nil
}

func (k *key) field(s *settings) reflect.Value { return reflect.ValueOf(k.pointer(s)).Elem() }

func (k *key) isList() bool { return k.field(new(settings)).Kind() == reflect.Slice }

// store puts the entries' values in the key's field.
func (k *key) store(s *settings, entries []entry) {
	field := k.field(s)
	field.SetZero()
	if field.Kind() == reflect.Slice && len(entries) > 0 {
		field.Set(reflect.MakeSlice(field.Type(), len(entries), len(entries)))
	}
	for i, e := range entries {
		if field.Kind() == reflect.Slice {
			field.Index(i).Set(reflect.ValueOf(e.value))
		} else {
			field.Set(reflect.ValueOf(e.value))
		}
	}
}

// flagEntries returns what p sets, as coming from flags.
func flagEntries(p policy.Policy) (all []entry) {
	s, from := &settings{Policy: p}, &file{role: flags}
	for i := range keys {
		k := &keys[i]
		if field := k.field(s); field.Kind() == reflect.Slice {
			for _, item := range field.Seq2() {
				all = append(all, entry{k, item.Interface(), from, 0})
			}
		} else if !field.IsZero() {
			all = append(all, entry{k, field.Interface(), from, 0})
		}
	}
	return all
}
