package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sbx/sbx/helper/sbxtest"
	"github.com/sbx/sbx/policy/config"
	"github.com/sbx/sbx/transform"
	"github.com/sbx/sbx/transform/session"
)

// ending is what a caller can tell of a run, by any way in.
type ending struct {
	status int
	stdout string
	// said are sbx's lines about denials and withheld variables.
	said string
}

func saidIn(stderr string) (said string) {
	for line := range strings.Lines(stderr) {
		if strings.HasPrefix(line, "sbx: denied") || strings.HasPrefix(line, "sbx: withheld") {
			said += line
		}
	}
	return said
}

func ofProcess(t *testing.T, cmd *exec.Cmd) ending {
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); cmd.ProcessState == nil {
		t.Fatal(err)
	}
	return ending{cmd.ProcessState.ExitCode(), stdout.String(), saidIn(stderr.String())}
}

func ofResult(r transform.Result, stdout string) ending {
	var lines strings.Builder
	r.Print(&lines)
	return ending{r.ExitCode, stdout, saidIn(lines.String())}
}

// ways runs shell text under the settings of the fixture's user, by each way in.
func ways(t *testing.T, f *sbxtest.Fixture) map[string]func(text string) ending {
	env := append(f.Command("sh").Env, "FAKE_TOKEN=CANARY")
	sbx := func(args ...string) *exec.Cmd {
		cmd := f.Sbx(args...)
		cmd.Env = env
		return cmd
	}
	output := func(cmd *exec.Cmd, into any) {
		text, err := cmd.Output()
		check(t, err)
		check(t, json.Unmarshal(text, into))
	}
	ofRecord := func(r session.Result) ending {
		return ofResult(transform.Result{ExitCode: r.ExitCode, Denials: r.Denials, Withheld: r.Withheld, Workspace: f.Workspace}, r.Stdout)
	}
	settings, err := config.Load(config.Sources{Workspace: f.Workspace, Env: env})
	check(t, err)
	launcher := transform.External(sbxtest.Binary(t))
	s, err := session.New(t.Context(), session.Options{Launcher: launcher, Policy: settings.Policy, Workspace: f.Workspace, Env: env})
	check(t, err)
	t.Cleanup(func() { check(t, s.Stop()) })
	server := connectTo(t, sbx("serve"), "", nil)
	standIn := filepath.Join(f.Outside, "sbx-sh")
	f.Symlink(sbxtest.Binary(t), standIn)

	return map[string]func(string) ending{
		"run": func(text string) ending { return ofProcess(t, sbx("run", "-c", text)) },
		"stand-in": func(text string) ending {
			cmd := f.Command(standIn, "-c", text)
			cmd.Env = append(env[:len(env):len(env)], "SBX_WORKSPACE="+f.Workspace)
			return ofProcess(t, cmd)
		},
		"hook": func(text string) ending {
			call, err := json.Marshal(arguments{"tool_name": "bash", "tool_input": arguments{"command": text}})
			check(t, err)
			hook := sbx("hook", "crush")
			hook.Stdin = bytes.NewReader(call)
			var reply struct {
				Input struct{ Command string } `json:"updated_input"`
			}
			output(hook, &reply)
			cmd := f.Command("sh", "-c", reply.Input.Command)
			cmd.Env = env
			return ofProcess(t, cmd)
		},
		"json": func(text string) ending {
			var r session.Result
			output(sbx("run", "--json", "-c", text), &r)
			return ofRecord(r)
		},
		"library": func(text string) ending {
			spec := transform.CommandSpec{Program: "/bin/sh", Args: []string{"-c", text}, Dir: f.Workspace, Env: env}
			e, err := transform.Manager{Launcher: launcher}.Transform(spec, settings.Policy, f.Workspace)
			check(t, err)
			var stdout strings.Builder
			r, _ := e.Run(t.Context(), nil, &stdout, nil) // a limit is an error too, and shows in the status
			return ofResult(r, stdout.String())
		},
		"session": func(text string) ending {
			r, err := s.Exec(t.Context(), session.Command{Text: text})
			check(t, err)
			return ofRecord(r)
		},
		"server": func(text string) ending { return ofRecord(server.exec(text)) },
		"transform": func(text string) ending {
			var e struct {
				Program string
				Args    []string
				Env     map[string]string
			}
			output(sbx("transform", "-c", text), &e)
			cmd := f.Command(e.Program, e.Args...)
			for name, value := range e.Env {
				cmd.Env = append(cmd.Env, name+"="+value)
			}
			return ofProcess(t, cmd)
		},
		"learn": func(text string) ending {
			// It words denials as settings, and has the command's output on stderr.
			e := ofProcess(t, sbx("learn", "-c", "exec >learned; "+text))
			stdout, err := os.ReadFile(f.Workspace + "/learned")
			check(t, err)
			return ending{e.status, string(stdout), ""}
		},
	}
}

func TestEveryWayInGivesTheSameResult(t *testing.T) {
	f := sbxtest.New(t, sbxtest.Users()[0], sbxtest.Apart)
	// So many rules do not fit into one argument or variable.
	var rules []string
	for i := range 4000 {
		rules = append(rules, fmt.Sprintf(`"generated/a-rather-long-name-for-a-protected-file-%d"`, i))
	}
	f.WriteFile(f.Home+"/.config/sbx/config.toml", "file_size = \"1K\"\ndeny_read = [\"hidden\"]\ndeny_write = ["+strings.Join(rules, ",")+"]\n")
	f.WriteFile(f.Workspace+"/hidden", sbxtest.Canary)
	f.Mkdir(f.Workspace + "/generated")
	const last = "generated/a-rather-long-name-for-a-protected-file-3999"
	all := ways(t, f)
	for text, want := range map[string]ending{
		`echo é >f && cat f; exit 3`: {3, "é\n", ""},
		`kill -TERM $$`:              {143, "", ""},
		`trap '' XFSZ; head -c 500000 /dev/zero >big 2>/dev/null; wc -c <big`: {0, "1024\n", ""},
		`touch ` + last + `x && touch ` + last:                                {1, "", "sbx: denied write " + last + ": --deny-write " + last + "\n"},
		`cat hidden`:                                                          {1, "", "sbx: denied read hidden: --deny-read hidden\n"},
		`touch .git/x`:                                                        {1, "", "sbx: denied write .git/x: repositories are read-only (allow with --allow-git)\n"},
		`printenv FAKE_TOKEN`:                                                 {1, "", "sbx: withheld FAKE_TOKEN: only harmless values pass (allow with --env FAKE_TOKEN)\n"},
	} {
		for way, run := range all {
			want := want
			// The helper that sbx transform prints never had the variable.
			if way == "learn" || way == "transform" && strings.Contains(want.said, "withheld") {
				want.said = ""
			}
			if way == "hook" || way == "stand-in" {
				const ask = "the user has to add %s to %s/.sbx.toml, and run sbx trust"
				want.said = strings.NewReplacer("allow with --allow-git", fmt.Sprintf(ask, "allow_git = true", f.Workspace),
					"allow with --env FAKE_TOKEN", fmt.Sprintf(ask, `env = ["FAKE_TOKEN"]`, f.Workspace)).Replace(want.said)
			}
			if got := run(text); got != want {
				t.Errorf("%s by %s:\n got %+v\nwant %+v", text, way, got, want)
			}
		}
	}
}
