// Package handover takes the settings of sbx serve to the server that it
// executes. They go in the environment, since every user can read arguments.
package handover

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/sbx/sbx/policy"
)

const (
	variable = "SBX_SERVE"
	// textPrefix starts a variable for each text that need not be UTF-8, as JSON's have to be.
	textPrefix = variable + "_"
)

// Settings are what the flags and the files add up to.
type Settings struct {
	// Sbx is the path of the binary that serves as the helper.
	Sbx       string        `json:"-"`
	Workspace string        `json:"-"`
	Policy    policy.Policy `json:"-"`
	MaxOutput int
	Compact   bool
}

type wire struct {
	Settings
	Wire policy.Wire
}

func isOurs(entry string) bool {
	return strings.HasPrefix(entry, variable+"=") || strings.HasPrefix(entry, textPrefix)
}

// Environ returns env with the settings in it.
func (s Settings) Environ(env []string) ([]string, error) {
	encoded, err := s.Policy.Encode()
	if err != nil {
		return nil, err
	}
	text, err := json.Marshal(wire{s, encoded})
	env = append(slices.DeleteFunc(slices.Clone(env), isOurs), variable+"="+string(text))
	for i, text := range slices.Concat([]string{s.Sbx, s.Workspace}, s.Policy.Env) {
		env = append(env, textPrefix+strconv.Itoa(i)+"="+text)
	}
	return env, err
}

// Read undoes Environ.
func Read(env []string) (_ Settings, rest []string, err error) {
	var text string
	var texts []string
	for _, entry := range env {
		if name, value, _ := strings.Cut(entry, "="); name == variable {
			text = value
		} else if isOurs(entry) {
			texts = append(texts, value)
		}
	}
	if len(texts) < 2 {
		return Settings{}, nil, errors.New("sbx-serve is not started by hand: run sbx serve")
	}
	var w wire
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.DisallowUnknownFields()
	if err = decoder.Decode(&w); err == nil {
		w.Policy, err = w.Wire.Decode()
	}
	if err != nil {
		return Settings{}, nil, fmt.Errorf("sbx-serve cannot read its settings: %w: install the same version as of sbx", err)
	}
	w.Sbx, w.Workspace, w.Policy.Env = texts[0], texts[1], texts[2:]
	return w.Settings, slices.DeleteFunc(slices.Clone(env), isOurs), nil
}
