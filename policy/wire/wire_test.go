package wire_test

import (
	"cmp"
	"encoding/json/v2"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/policy/internal/policytest"
	"github.com/sbx/sbx/policy/wire"
)

// The calls that VT Code blocks: an older release, which repeats iopl, and what a newer one adds.
var (
	vtOldCalls = strings.Fields(`ptrace mount umount umount2 init_module finit_module delete_module kexec_load kexec_file_load bpf
		perf_event_open userfaultfd process_vm_readv process_vm_writev reboot swapon swapoff settimeofday clock_settime adjtimex
		add_key request_key keyctl ioperm iopl iopl acct quotactl unshare setns personality`)
	vtNewCalls = append(slices.Compact(slices.Clone(vtOldCalls)), strings.Fields(`kcmp pidfd_getfd process_madvise process_mrelease
		open_by_handle_at name_to_handle_at io_uring_setup io_uring_enter io_uring_register`)...)
)

func vtSeccomp(calls []string, sockets bool) string {
	list, _ := json.Marshal(calls)
	return fmt.Sprintf(`{"blocked_syscalls":%s,"allow_namespaces":false,"allow_network_sockets":%v,"log_only":false}`, list, sockets)
}

func vtLimits(memory, pids, disk, cpu, timeout int) string {
	return fmt.Sprintf(`{"max_memory_mb":%d,"max_pids":%d,"max_disk_mb":%d,"cpu_time_secs":%d,"timeout_secs":%d}`, memory, pids, disk, cpu, timeout)
}

func vtWorkspaceWrite(root string) wire.Wire {
	seccomp, limits := vtSeccomp(vtNewCalls, false), vtLimits(2048, 256, 4096, 300, 600)
	return wire.Wire{Policy: fmt.Sprintf(`{"type":"workspace_write","writable_roots":[{"root":%q}],"network_access":false,"network_allowlist":[],
		"sensitive_paths":[{"path":"~/.ssh","block_read":true,"block_write":true},{"path":"~/.local/bin","block_read":true,"block_write":true}],
		"resource_limits":%s,"seccomp_profile":%s,"exclude_tmpdir_env_var":true,"exclude_slash_tmp":true}`, root, limits, seccomp), Seccomp: seccomp, Limits: limits}
}

// expectPolicy takes a nil list and an empty one to be the same.
func expectPolicy(t *testing.T, got, want policy.Policy) {
	t.Helper()
	for _, p := range []*policy.Policy{&got, &want} {
		p.Seccomp.Block = slices.Compact(slices.Sorted(slices.Values(p.Seccomp.Block)))
	}
	if fmt.Sprintf("%+v", got) != fmt.Sprintf("%+v", want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}

var decoded = map[string]struct {
	w    wire.Wire
	want policy.Policy
}{
	"VT Code, workspace_write": {vtWorkspaceWrite("/w"), policy.Policy{
		Mode: policy.WorkspaceWrite, Write: []string{"/w"}, DenyRead: []string{"~/.ssh", "~/.local/bin"}, NoDefaultHidden: true,
		ExcludeSlashTmp: true, ExcludeTmpdir: true, Seccomp: policy.Seccomp{Block: vtNewCalls, NoIPSockets: true},
		Limits: policy.Limits{Memory: 2048 << 20, Pids: 256, FileSize: 4096 << 20, CPUTime: 300 * time.Second, Timeout: 600 * time.Second},
	}},
	"VT Code, old read_only": {
		wire.Wire{Policy: `{"type":"read_only","network_access":false,"network_allowlist":[]}`, Seccomp: vtSeccomp(vtOldCalls, false), Limits: vtLimits(512, 64, 1024, 60, 120)},
		policy.Policy{
			Mode: policy.ReadOnly, Seccomp: policy.Seccomp{Block: vtOldCalls, NoIPSockets: true},
			Limits: policy.Limits{Memory: 512 << 20, Pids: 64, FileSize: 1024 << 20, CPUTime: time.Minute, Timeout: 2 * time.Minute},
		},
	},
	"VT Code, allowlist": {
		wire.Wire{
			Policy:  `{"type":"read_only","network_access":true,"network_allowlist":[{"domain":"*.a.example","port":8443,"protocol":"tcp"},{"domain":"b.example"}]}`,
			Seccomp: vtSeccomp(vtNewCalls, true), Limits: vtLimits(0, 0, 0, 0, 0),
		},
		policy.Policy{Mode: policy.ReadOnly, Net: true, AllowHosts: []string{"*.a.example:8443", "a.example:8443", "b.example:443"}, Seccomp: policy.Seccomp{Block: vtNewCalls}},
	},
	"a permissive profile widens nothing": {
		wire.Wire{Policy: `{"type":"read_only"}`, Seccomp: `{"blocked_syscalls":["ptrace"],"allow_namespaces":true,"allow_network_sockets":true,"log_only":true}`},
		policy.Policy{Mode: policy.ReadOnly, Seccomp: policy.Seccomp{Block: []string{"ptrace"}}},
	},
	"null keeps the default hidden paths": {wire.Wire{Policy: `{"type":"workspace_write","writable_roots":[],"sensitive_paths":null}`}, policy.Policy{Mode: policy.WorkspaceWrite}},
	"blocks default to true": {
		wire.Wire{Policy: `{"type":"read_only","sensitive_paths":[{"path":"/a"},{"path":"/b","block_read":false},{"path":"/c","block_read":false,"block_write":false}]}`},
		policy.Policy{Mode: policy.ReadOnly, NoDefaultHidden: true, DenyRead: []string{"/a"}, DenyWrite: []string{"/b"}},
	},
	"the lower limit holds": {
		wire.Wire{Policy: `{"type":"read_only","resource_limits":` + vtLimits(1, 9, 0, 0, 0) + `}`, Limits: vtLimits(2, 3, 0, 0, 4)},
		policy.Policy{Mode: policy.ReadOnly, Limits: policy.Limits{Memory: 1 << 20, Pids: 3, Timeout: 4 * time.Second}},
	},
	"external": {wire.Wire{Policy: `{"type":"external_sandbox","description":"a container"}`}, policy.Policy{Mode: policy.ExternalSandbox}},
}

func TestDecode(t *testing.T) {
	for name, c := range decoded {
		t.Run(name, func(t *testing.T) {
			got, err := c.w.Decode()
			if err != nil {
				t.Fatal(err)
			}
			expectPolicy(t, got, c.want)
		})
	}
}

func TestVTCodeGetsScratchSpace(t *testing.T) {
	m := policytest.NewMachine(t, "t/")
	p, err := vtWorkspaceWrite(m.Host.Workspace).Decode()
	if err != nil {
		t.Fatal(err)
	}
	r := m.Resolve(p, "TMPDIR=$R/t")
	m.Expect(r, "+write ws/a -write ws/.git/config -write t/a -write /tmp/a -read home/.local/bin/a +read home/.aws/a +create "+m.CommandEnv(r, "TMPDIR=$R/t").Get("TMPDIR")+"/a")
}

func TestDecodeRefuses(t *testing.T) {
	const ok = `{"type":"read_only"}`
	for w, want := range map[wire.Wire]string{
		{Policy: `{"type":"other"}`}:                     "unknown type",
		{Policy: `null`}:                                 "unknown type",
		{Policy: `{"type":"read_only","deny_all":true}`}: "deny_all",
		{Policy: ok + ok}:                                "after top-level value",
		{Policy: ok + strings.Repeat(" ", wire.MaxSize)}: "over 1 MB",
		{Policy: ok, Seccomp: `{"other":1}`}:             "--seccomp-profile",
		{Policy: ok, Limits: `{"max_pids":-1}`}:          "--resource-limits",

		{Policy: `{"type":"read_only","writable_roots":[{"root":"/w"}]}`}:                              "read-only cannot write",
		{Policy: `{"type":"read_only","network_allowlist":[{"domain":"a.example","protocol":"udp"}]}`}: "only tcp",
		{Policy: `{"type":"read_only","network_allowlist":[{"domain":"a.example","port":0}]}`}:         "not a port",
	} {
		_, err := w.Decode()
		policytest.ExpectInvalid(t, err, want)
	}
	whole := vtWorkspaceWrite("/w").Policy
	for n := range len(whole) {
		_, err := wire.Wire{Policy: whole[:n]}.Decode()
		policytest.ExpectInvalid(t, err, "--sandbox-policy")
	}
}

func TestEncodeRoundTrip(t *testing.T) {
	p := policy.Policy{
		Mode: policy.WorkspaceWrite, Write: []string{`a"b`}, Read: []string{"~/é"}, DenyRead: []string{"*.pem", "!a.pem"}, DenyWrite: []string{"c"},
		AllowHosts: []string{"*.a.example:443", "[::1]:80"}, AllowPorts: []uint16{1}, AllowLocalhost: true, AllowSockets: []string{"@a"},
		Env: []string{"A=secret"}, Waive: []policy.Guarantee{policy.Metadata}, Limits: policy.Limits{Timeout: 1500 * time.Millisecond, Memory: 1},
	}
	w, err := wire.Encode(p)
	got, err2 := w.Decode()
	if err != nil || err2 != nil || strings.Contains(w.Policy, "secret") {
		t.Fatal(w, err, err2)
	}
	p.Env = []string{"A"}
	expectPolicy(t, got, p)
}

// FuzzDecode holds that input is refused as invalid, or else survives being passed on.
func FuzzDecode(f *testing.F) {
	for _, c := range decoded {
		f.Add(c.w.Policy, c.w.Seccomp, c.w.Limits)
	}
	f.Add(`{"type":"read_only"}`, "", `{"timeout_secs":18446744073709551615,"max_memory_mb":18446744073709551615}`)
	f.Fuzz(func(t *testing.T, text, seccomp, limits string) {
		p, err := wire.Wire{Policy: text, Seccomp: seccomp, Limits: limits}.Decode()
		if err != nil {
			if !errors.Is(err, policy.ErrInvalid) {
				t.Fatal(err)
			}
			return
		}
		w, err := wire.Encode(p)
		again, err2 := w.Decode()
		if err := cmp.Or(err, err2); err != nil {
			t.Fatal(err)
		}
		// Encode respells these two.
		p.AllowHosts, p.Env = again.AllowHosts, again.Env
		expectPolicy(t, again, p)
	})
}

func TestNoKeyReplacesAnother(t *testing.T) {
	const plain = `{"type":"read_only"}`
	for _, w := range []wire.Wire{
		{Policy: `{"type":"read_only","type":"danger_full_access"}`},
		{Policy: `{"type":"read_only","TYPE":"danger_full_access"}`},
		{Policy: `{"Type":"read_only"}`},
		{Policy: `{"type":"read_only","sensitive_paths":[{"path":"/a","path":"/b"}]}`},
		{Policy: plain, Seccomp: `{"allow_network_sockets":false,"allow_network_sockets":true}`},
		{Policy: plain, Limits: `{"max_pids":1,"Max_Pids":0}`},
	} {
		_, err := w.Decode()
		policytest.ExpectInvalid(t, err, "each once and in lower case")
	}
	if _, err := (wire.Wire{Policy: `{"type":"read_only","sensitive_paths":[{"path":"/A"},{"path":"/b"}]}`}).Decode(); err != nil {
		t.Errorf("a key may come again in another object: %v", err)
	}
}
