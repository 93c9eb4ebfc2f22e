package config

import (
	"cmp"
	"errors"
	"math"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/bmatcuk/doublestar/v4"
	"github.com/pelletier/go-toml/v2/unstable"

	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/policy/pattern"
)

// modes are from narrowest to widest.
var modes = []policy.Mode{policy.ReadOnly, policy.WorkspaceWrite, policy.FullAccess, policy.ExternalSandbox}

var expected = [...]string{
	asText:       "text in quotes",
	asPath:       "a path in quotes",
	asMode:       `"read-only", "workspace-write" or "full-access"`,
	asGuarantee:  "a guarantee's name in quotes",
	asSwitch:     "true or false, without quotes",
	asOffSwitch:  "true or false, without quotes",
	asPort:       "a port from 1 to 65535, without quotes",
	asCount:      "a whole number without quotes, or 0 for no limit",
	asSize:       `a size with its unit, such as "512M" or "2G"`,
	asDuration:   `a duration with its unit, such as "30s" or "5m"`,
	asService:    "a [[services]] table with name, command and port",
	asCredential: `a table of VARIABLE = ["HOST", ...]`,
}

// value reads a key's value, or one item of its list.
func (f *file) value(n *node, s syntax) (any, error) {
	quoted := n.kind == unstable.String && n.text != "" && !strings.ContainsRune(n.text, 0)
	var value any
	var ok bool
	switch s {
	case asText:
		value, ok = n.text, quoted
	case asPath:
		if quoted {
			return f.pathValue(n)
		}
	case asMode:
		value, ok = policy.Mode(n.text), slices.Contains(modes, policy.Mode(n.text))
	case asGuarantee:
		value, ok = policy.Guarantee(n.text), quoted
	case asSwitch:
		value, ok = n.text == "true", n.kind == unstable.Bool
	case asOffSwitch:
		value, ok = n.text == "false", n.kind == unstable.Bool
	case asPort:
		port := whole(n)
		value, ok = uint16(port), port > 0 && port <= math.MaxUint16
	case asCount:
		count := whole(n)
		value, ok = uint64(count), count >= 0
	case asSize:
		var size Size
		ok = size.UnmarshalText([]byte(n.text)) == nil
		value = uint64(size)
	case asDuration:
		d, err := time.ParseDuration(n.text)
		value, ok = d, err == nil && d >= 0
	case asService:
		if n.kind == unstable.Table {
			return f.service(n)
		}
	case asCredential:
		return f.credential(n)
	}
	if !ok {
		return nil, f.badValue(n, expected[s])
	}
	return value, nil
}

// whole returns -1 for what is no whole number.
func whole(n *node) int64 {
	number, err := strconv.ParseInt(n.text, 0, 64)
	if err != nil || n.kind != unstable.Integer {
		return -1
	}
	return number
}

func (f *file) badValue(n *node, want string) error {
	return f.at(n).errorf("bad value for %.40s: write %s", n.name, want)
}

func (f *file) pathValue(n *node) (string, error) {
	text := n.text
	if strings.HasPrefix(n.name, "deny_") {
		text = strings.TrimPrefix(text, "!")
	}
	fixed := path.IsAbs(text) || text == "~" || strings.HasPrefix(text, "~/")
	if err := pattern.CheckSize(text); err != nil {
		return "", f.at(n).errorf("%w", err)
	}
	switch {
	case text == "":
		return "", f.badValue(n, "a path or a glob after the !")
	case !fixed && (text[0] == '~' || n.name == "roots"):
		return "", f.badValue(n, "a full path, or one that starts with ~/")
	case strings.ContainsAny(text, "*?") && !doublestar.ValidatePattern(text):
		return "", f.badValue(n, "a glob whose brackets are closed")
	case fixed, f.up == "", n.name == "allow_socket" && text[0] == '@':
		return n.text, nil
	}
	return strings.TrimSuffix(n.text, text) + f.up + text, nil
}

// member reads a key that a table must have.
func member[T any](f *file, table *node, name string, s syntax) (zero T, _ error) {
	n := table.byName[name]
	if n == nil {
		return zero, f.at(table).errorf("%.40s has no %s: add one", table.name, name)
	}
	value, err := f.value(n, s)
	if err != nil {
		return zero, err
	}
	return value.(T), nil
}

func (f *file) service(n *node) (policy.Service, error) {
	name, err1 := member[string](f, n, "name", asText)
	command, err2 := member[string](f, n, "command", asText)
	port, err3 := member[uint16](f, n, "port", asPort)
	return policy.Service{Name: name, Command: command, Port: port}, cmp.Or(f.only(n, "name", "command", "port"), err1, err2, err3)
}

func (f *file) credential(n *node) (c policy.Credential, err error) {
	defer func() { err = f.slipped("credentials", n, err) }()
	c.Env = n.name
	if n.kind != unstable.Array || len(n.children) == 0 || n.name == "" || strings.ContainsAny(n.name, "=\x00") {
		return c, f.badValue(n, `VARIABLE = ["HOST", ...]`)
	}
	hosts, err := f.read(keyNamed("allow_host"), n)
	for _, host := range hosts {
		c.Hosts = append(c.Hosts, host.value.(string))
	}
	return c, err
}

// check has the policy judge the values whose syntax it owns.
func check(k *key, entries []entry) error {
	if !slices.Contains([]string{"allow_host", "credentials", "env", "waive"}, k.name) {
		return nil
	}
	validate := func(entries []entry) error {
		var s settings
		k.store(&s, entries)
		return s.Validate()
	}
	if validate(entries) == nil {
		return nil
	}
	for i, e := range entries {
		if err := validate(entries[i : i+1]); errors.Is(err, policy.ErrInvalid) {
			return e.place().errorf("%s", strings.TrimPrefix(err.Error(), policy.ErrInvalid.Error()+": "))
		}
	}
	return nil
}
