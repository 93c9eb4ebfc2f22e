//go:build linux

package main

import (
	"fmt"
	"os/exec"
	"strings"
)

// row is one suite.
type row struct {
	name string
	// argv runs in dir, or else in the workspace. A Go row's lacks the program.
	argv []string
	dir  string
	// goPackage is the package of the standard library whose tests run.
	goPackage string
	// needs is a Debian package, and check a command that succeeds if it is installed.
	needs, check string
	// flags are for sbx run.
	flags []string
	// network rows run only in a namespace that has nothing but loopback.
	network, quick bool
	read           func(run finished) results
}

const python = "/usr/bin/python3"

func rows() []row {
	// Under the default policy UDP is mute, and these suites wait for ever for a datagram.
	udp := []string{"--allow-localhost"}
	cpython := func(r row, tests string) row {
		r.argv = strings.Fields(python + " -m test -v --junit-xml " + junitFile + " " + tests)
		r.needs, r.check, r.read = "libpython3-testsuite", python+" -m test --list-cases test_glob", readJUnit
		return r
	}
	golang := func(r row, pkg, flags string) row {
		r.name, r.goPackage, r.read = "go-"+strings.ReplaceAll(pkg, "/", "-"), pkg, readGo
		r.argv = strings.Fields("-test.short -test.v -test.timeout 4m " + flags)
		return r
	}
	stress := []string{"stress-ng", "--verify", "--metrics-brief", "-t", "10"}
	for name := range strings.FieldsSeq("open rename link symlink chmod utime xattr dir fifo fork sock sockpair") {
		stress = append(stress, "--"+name+"=1")
	}
	return []row{
		golang(row{quick: true}, "os", ""),
		golang(row{quick: true}, "os/exec", ""),
		golang(row{}, "os/signal", ""),
		golang(row{network: true}, "syscall", ""),
		golang(row{network: true, flags: udp}, "net",
			"-ipv4=false -test.run TCP|UDP|Unix|Listen|Accept|Conn|Close|Splice|Sendfile|File|Pipe -test.skip DNS|Lookup|Resolve|Dial|Multicast|Google|Mptcp"),
		cpython(row{name: "py-processes"}, "test_subprocess test_pty"),
		cpython(row{name: "py-files"}, "test_os test_posix test_shutil test_tempfile test_pathlib test_fcntl test_fileio test_glob test_mmap test_tarfile"),
		// Kernels drop UDP-Lite, and vsock leads out of a network namespace.
		cpython(row{name: "py-socket", network: true, flags: udp}, "test_socket -i *UDPLITE* -i *VSOCK*"),
		{name: "stress-ng", argv: stress, needs: "stress-ng", check: "stress-ng --version", network: true, read: readStress},
		{name: "fio", argv: strings.Fields("fio --name=v --rw=randwrite --size=64m --nrfiles=256 --ioengine=psync --verify=crc32c"),
			needs: "fio", check: "fio --version", read: readStatus},
	}
}

// lacks says what keeps the row from running here.
func (r row) lacks(isolated bool) string {
	if r.network && !isolated {
		return "a network namespace"
	}
	if check := strings.Fields(r.check); len(check) > 0 && exec.Command(check[0], check[1:]...).Run() != nil {
		return r.needs
	}
	return ""
}

// build compiles a Go row's tests into dir. They run beside their sources.
func (r *row) build(dir string) error {
	if out, err := exec.Command("go", "test", "-c", "-vet=off", "-o", dir+"/test", r.goPackage).CombinedOutput(); err != nil {
		return fmt.Errorf("build: %w: %s", err, out)
	}
	source, err := exec.Command("go", "list", "-f", "{{.Dir}}", r.goPackage).Output()
	r.argv, r.dir = append([]string{dir + "/test"}, r.argv...), strings.TrimSpace(string(source))
	return err
}
