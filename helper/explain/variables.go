package explain

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/sbx/sbx/helper/protocol"
	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/policy/environ"
	"github.com/sbx/sbx/policy/hostenv"
)

// whyVariable answers sbx why env.
func whyVariable(p policy.Policy, env hostenv.Env, name string) (Verdict, error) {
	if name == "" || strings.Contains(name, "=") || policy.IsEnvGlob(name) {
		return Verdict{}, fmt.Errorf("%.40q is not one variable's name: use sbx why env NAME", hostenv.Name(name))
	}
	fate := environ.Judge(p, env, name)
	v := Verdict{Allowed: fate.Fate == environ.Passed, Action: "env", Target: name, Reason: fate.Why.String(), Flag: string(fate.Why.Setting())}
	switch {
	case fate.Why.Cause == policy.BoundCredential:
		v.Flag, v.Entry, v.Gets = "credentials", name, "a placeholder"
	case fate.Why.Cause == policy.ByEnv:
		v.Entry = fate.Why.Detail
		for _, entry := range p.Env {
			if strings.HasPrefix(entry, name+"=") {
				v.Entry = "" // the setting is known by its whole text, which may be secret
			}
		}
	case !v.Allowed:
		v.Allow, v.Gets = []string{string(policy.FlagEnv), name}, cmp.Or(fate.Value, "nothing: it is unset")
	}
	if _, set := env.With(p.Env...).Lookup(name); !set {
		v.Reason, v.Gets = "it is not set here; with a plain value: "+v.Reason, ""
	}
	return v, p.Validate()
}

// NoteWithheld fills in Withheld. env is the caller's environment, and passed the one that the helper got.
func NoteWithheld(o protocol.Outcome, args, env, passed []string) protocol.Outcome {
	if o.Workspace != "" && o.Err == nil {
		o.Withheld = Withheld(args, env, passed, o.ExitCode != 0)
	}
	return o
}

// Withheld returns the names in env that passed lacks or has a placeholder in, if argv
// expands them. After a failure a mention is enough, and so is a URL that has lost its password.
func Withheld(argv []string, env, passed hostenv.Env, failed bool) (names []string) {
	text := " " + strings.Join(argv, " ") + " "
	if !failed && !strings.Contains(text, "$") {
		return nil
	}
	for _, entry := range env {
		name := hostenv.Name(entry)
		value, set := passed.Lookup(name)
		if name == "" || set && !strings.Contains(value, environ.Placeholder(name)) {
			continue
		}
		isExpanded := strings.Contains(text, "$"+name) || strings.Contains(text, "${"+name)
		lostPassword := strings.Contains(value, "://") && !environ.IsKnown(name)
		isUsed := (failed || isExpanded) && mentions(text, name)
		if isUsed || failed && lostPassword {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// HeldBack returns why each variable of env is withheld, by name, for those that a command could use.
func HeldBack(p policy.Policy, env hostenv.Env) map[string]string {
	reasons := map[string]string{}
	useless := []policy.Cause{policy.ServiceAddress, policy.OwnVariable, policy.BoundCredential}
	for _, entry := range env {
		name := hostenv.Name(entry)
		if v := environ.Judge(p, env, name); v.Fate != environ.Passed && !slices.Contains(useless, v.Why.Cause) {
			reasons[name] = v.Why.String()
		}
	}
	return reasons
}

// mentions finds $name, or NAME as a word, in text that starts and ends with a
// space. Text that sets the variable itself does not count.
func mentions(text, name string) (found bool) {
	inName := func(c byte) bool { return c == '_' || unicode.IsLetter(rune(c)) || unicode.IsDigit(rune(c)) }
	for at := 1; ; at++ {
		i := strings.Index(text[at:len(text)-1], name)
		if i < 0 {
			return found
		}
		at += i
		before, after := text[at-1], text[at+len(name)]
		switch {
		case inName(before), inName(after):
		case after == '=':
			return found
		case before == '$', before == '{', len(name) > 2 && name == strings.ToUpper(name) && before != '/':
			found = name != "_"
		}
	}
}
