package helper_test

import (
	"context"
	"fmt"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/sbx/sbx/helper/approval"
	"github.com/sbx/sbx/helper/sbxtest"
	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/transform"
)

func TestMain(m *testing.M) { os.Exit(sbxtest.Main(m)) }

func TestHostAnswersConcurrentCommands(t *testing.T) {
	f := sbxtest.New(t, sbxtest.Users()[0], sbxtest.Apart)
	manager := transform.Manager{Launcher: transform.External(sbxtest.Binary(t))}
	var host approval.Manager
	var asked atomic.Int32
	host.Notify = func(_ context.Context, r approval.Request) {
		asked.Add(1)
		if r.Tool != "write" || r.Target != f.Outside+"/"+r.Session || r.Command != "touch "+r.Target {
			t.Errorf("question %+v", r)
		}
		_ = host.Resolve(r.ID, approval.Answer{Approved: strings.HasPrefix(r.Session, "true")})
	}
	const commands = 100
	var all sync.WaitGroup
	for i := range commands {
		all.Go(func() {
			want := i%2 == 0
			name := fmt.Sprintf("%t%d", want, i)
			spec := transform.CommandSpec{Program: "touch", Args: []string{f.Outside + "/" + name}, Env: f.Command("touch").Env}
			env, err := manager.Transform(spec, policy.Policy{Ask: true}, f.Workspace)
			if err != nil {
				t.Error(err)
				return
			}
			env.Approvals, env.Session = &host, name
			result, err := env.Run(t.Context(), nil, nil, nil)
			if _, absent := os.Stat(spec.Args[0]); err != nil || (absent == nil) != want || (result.ExitCode == 0) != want {
				t.Errorf("%s: %+v, %v, %v", name, result, err, absent)
			}
		})
	}
	if all.Wait(); asked.Load() != commands {
		t.Errorf("%d questions for %d commands", asked.Load(), commands)
	}
}
