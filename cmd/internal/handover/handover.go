// Package handover takes the settings of sbx serve to the server that it
// executes. They go in the environment, since every user can read arguments.
package handover

import (
	"cmp"
	"encoding/json/v2"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/policy/hostenv"
	"github.com/sbx/sbx/policy/wire"
)

// prefix starts the variables, which are numbered: one would not hold a large policy.
const prefix = "SBX_SERVE_"

// Settings are what the flags and the files add up to.
type Settings struct {
	// Sbx is the path of the binary that serves as the helper.
	Sbx       string
	Workspace string
	Policy    policy.Policy
	MaxOutput int
	Compact   bool
}

// message has the policy's Env apart, since its values need not be UTF-8.
type message struct {
	Settings
	Env []string
}

func withoutOurs(env []string) []string {
	return slices.DeleteFunc(slices.Clone(env), func(entry string) bool { return strings.HasPrefix(entry, prefix) })
}

// Environ returns env with the settings in it.
func (s Settings) Environ(env []string) ([]string, error) {
	m := message{s, s.Policy.Env}
	m.Policy.Env = nil
	text, err := json.Marshal(m, wire.Raw())
	env = withoutOurs(env)
	for i, part := range wire.Split(string(text)) {
		env = append(env, prefix+strconv.Itoa(i)+"="+part)
	}
	return env, cmp.Or(s.Policy.Validate(), err)
}

// Read undoes Environ.
func Read(env hostenv.Env) (_ Settings, rest []string, err error) {
	var text []byte
	for i := 0; env.Get(prefix+strconv.Itoa(i)) != ""; i++ {
		text = append(text, env.Get(prefix+strconv.Itoa(i))...)
	}
	if text == nil {
		return Settings{}, nil, errors.New("sbx-serve is not started by hand: run sbx serve")
	}
	var m message
	if err := json.Unmarshal(text, &m, wire.Raw()); err != nil {
		return Settings{}, nil, fmt.Errorf("sbx-serve cannot read its settings: %w: install the same version as of sbx", err)
	}
	m.Policy.Env = m.Env
	return m.Settings, withoutOurs(env), nil
}
