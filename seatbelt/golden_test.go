package seatbelt

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/sbx/sbx/policy"
)

var update = flag.Bool("update", false, "rewrite the golden profiles")

// onAMac moves a resolved policy to an imagined Mac. It drops the rules that
// depend on this machine: those on the account's real home and on system files.
func onAMac(r *policy.Resolved, home string) *policy.Resolved {
	const me = "/Users/me"
	moves := [][2]string{
		{r.Workspace, me + "/project"}, {r.Cache, me + "/.cache/sbx/0123"}, {home, me},
		{scratch, "/private/tmp/sbx-scratch-1"}, {"/nowhere", "/opt"},
	}
	move := func(p string) string {
		for _, m := range moves {
			if m[0] != "" && policy.Within(p, m[0]) {
				return m[1] + p[len(m[0]):]
			}
		}
		if p == "/tmp" || p == "/private/tmp" {
			return "/private/tmp"
		}
		return ""
	}
	var moveRules func([]policy.Rule) []policy.Rule
	moveRules = func(rules []policy.Rule) (moved []policy.Rule) {
		for _, rule := range rules {
			if rule.Path, rule.Except = move(rule.Path), moveRules(rule.Except); rule.Path != "" {
				moved = append(moved, rule)
			}
		}
		return moved
	}
	rules := moveRules(r.Rules)
	depth := func(rule policy.Rule) int {
		if rule.Glob != "" && rule.Effect.Denies() {
			return 1000
		}
		return strings.Count(rule.Path, "/")
	}
	slices.SortStableFunc(rules, func(a, b policy.Rule) int { return cmp.Or(depth(a)-depth(b), cmp.Compare(a.Path, b.Path)) })
	return &policy.Resolved{Policy: r.Policy, Workspace: move(r.Workspace), Rules: rules, Scratch: move(r.Scratch), Sockets: each(r.Sockets, move)}
}

var letterInAnyCase = regexp.MustCompile(`\[([a-z])[A-Z]\]|\(([iks])(?:\|[^|()]){2,3}\)`)

// show puts the parameters after the profile, each pattern also in short form.
// The fixed rules stand in full in one golden file, and by name in the others.
func show(p Profile, full bool) string {
	text := p.Text
	entries, _ := os.ReadDir("rules")
	for _, entry := range entries {
		if rules, _ := os.ReadFile("rules/" + entry.Name()); !full {
			text = strings.Replace(text, string(rules), ";; rules/"+entry.Name()+"\n", 1)
		}
	}
	text += "\n;; Parameters\n"
	for _, param := range p.Params {
		if short := letterInAnyCase.ReplaceAllString(param.Value, "$1$2"); short != param.Value {
			text += fmt.Sprintf(";; %s, in any case: %s\n;;   = %s\n", param.Name, short, param.Value)
		} else {
			text += fmt.Sprintf(";; %s = %s\n", param.Name, param.Value)
		}
	}
	return text
}

// Regenerate with: go test ./seatbelt -run Golden -update
func TestGolden(t *testing.T) {
	bare := func(p policy.Policy) policy.Policy {
		p.Mode, p.NoDefaultHidden = policy.ReadOnly, true
		return p
	}
	for name, c := range map[string]struct {
		policy.Policy
		Options
	}{
		"workspace-write": {Options: Options{Terminal: "/dev/ttys003"}},
		"read-only":       {Policy: policy.Policy{Mode: policy.ReadOnly}},
		"paths": {Policy: policy.Policy{
			NoDefaultHidden: true, ExcludeSlashTmp: true,
			Write: []string{".claude", "/nowhere/logs/*.log"}, Read: []string{"~/private/shared"},
			DenyWrite: []string{"deploy/prod/values.yaml"}, DenyRead: []string{"~/private", "**/.env*", "!**/.env.example"},
		}},
		"allow-git": {Policy: policy.Policy{AllowGit: true, NoDefaultHidden: true}},
		"hide-home": {Policy: policy.Policy{HideHome: true, NoDefaultHidden: true}},
		"net":       {Policy: bare(policy.Policy{Net: true})},
		"proxy":     {bare(policy.Policy{Net: true, AllowHosts: []string{"a.example"}}), Options{ProxyPort: 50123}},
		"localhost": {Policy: bare(policy.Policy{AllowLocalhost: true})},
		"ports":     {Policy: bare(policy.Policy{AllowPorts: []uint16{5432, 8080}, AllowSockets: []string{"~/db.sock"}})},
	} {
		t.Run(name, func(t *testing.T) {
			host, home := newHost(t), home
			if c.AllowGit || c.HideHome {
				mac := newMac(t)
				host, home = mac.host("ws"), mac.home
			}
			r, _ := compile(t, c.Policy, host, c.Options)
			profile, err := Compile(onAMac(r, home), c.Options)
			if err != nil {
				t.Fatal(err)
			}
			load(profile)
			got, golden := show(profile, name == "workspace-write"), "../testdata/seatbelt/"+name+".sb"
			if *update {
				if err := os.WriteFile(golden, []byte(got), 0o644); err != nil {
					t.Fatal(err)
				}
			}
			if want, err := os.ReadFile(golden); err != nil || got != string(want) {
				t.Errorf("the profile differs from %s (%v): run with -update and review the change", golden, err)
			}
		})
	}
}
