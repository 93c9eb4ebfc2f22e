//go:build linux

package main

// row is one piece of work.
type row struct {
	name    string
	project project
	// needs is a program without which the row is skipped.
	needs string
	// reset is shell text that runs before each timing.
	reset  string
	flags  []string
	argv   []string
	rounds int
	// without, if set, are the flags of a second sbx, which lacks what the row is about.
	without []string
	// peers is how many take part beside bubblewrap: Codex, then sandbox-runtime,
	// which can write nothing without a settings file.
	peers int
}

// project is a git repository, and the shell text that fills it.
type project struct{ name, make string }

// liveIn makes a home directory with 100 entries, some of them hidden by default.
const liveIn = `mkdir home; cd home
mkdir -p .ssh .aws .gnupg .cache .local/share .cargo .config/gh .config/git
touch .ssh/id_test .npmrc .bash_history .cargo/credentials.toml
for i in $(seq 15); do mkdir .config/tool$i .local/share/tool$i; done
for i in $(seq 45); do mkdir folder$i; touch .file$i; done
git config --global user.name bench; git config --global user.email bench@a.test`

const sources = `for d in $(seq 100); do mkdir -p src/d$d; seq 40000 | split -l 400 -a 2 - src/d$d/f; done
`

var (
	empty = project{"empty", ""}
	ruled = project{"rules", `{ echo 'deny_write = ['; seq -f '"gen/file%g",' 1000; echo ']'; } >.sbx.toml; git init -q ../plain`}
	huge  = project{"huge", `for d in $(seq 2000); do mkdir -p src/d$d; (cd src/d$d; seq 100 | xargs touch); done`}
	tree  = project{"tree", sources + `git add .; git commit -qm files`}
	balls = project{"tarball", sources + `tar cf src.tar src; rm -r src`}
	inC   = project{"c", `for i in $(seq 40); do
	printf '#include <stdio.h>\n#include <stdlib.h>\n#include <string.h>\nint f%d(char *s) { return printf("%%zu", strlen(s)) + atoi(s); }\n' $i >f$i.c
done
echo 'int main(void) { return 0; }' >main.c
printf 'CFLAGS = -O2\nprog: $(patsubst %%.c,%%.o,$(wildcard *.c))\n\t$(CC) -o $@ $^\n' >Makefile`}
	inGo = project{"go", `go mod init example.test/m
printf 'package main\nimport "fmt"\nfunc main() { fmt.Println() }\n' >main.go
printf 'package main\nimport ("os"; "testing")\nfunc TestFile(t *testing.T) { if err := os.WriteFile(t.TempDir()+"/f", nil, 0o600); err != nil { t.Fatal(err) } }\n' >main_test.go`}
	inNode = project{"node", `for p in $(seq 50); do
	mkdir -p package/lib; seq 24000 | split -l 400 - package/lib/f
	echo "{\"name\":\"p$p\",\"version\":\"1.0.0\"}" >package/package.json; tar czf p$p.tgz package; rm -r package
done
echo {} >package.json; npm install --offline --no-audit --cache .npm ./p*.tgz`}
)

func sh(text string) []string { return []string{"sh", "-ec", text} }

const (
	tidy   = "rm -rf out out2; sync"
	unpack = "mkdir out; tar xf src.tar -C out"
)

var (
	waived = []string{"--waive", "protect,metadata"}
	hiding = []string{"--deny-read", "**/.env"}
)

var rows = []row{
	{name: "start of /bin/true", project: empty, argv: []string{"/bin/true"}, rounds: 400},
	{name: "start, beside every peer", project: empty, argv: []string{"/bin/true"}, rounds: 60, peers: 2},
	{name: "start among 200,000 files", project: huge, argv: []string{"/bin/true"}, rounds: 400},
	{name: "start with 1,000 rules", project: ruled, without: []string{"--workspace", "../plain"}, argv: []string{"/bin/true"}, rounds: 400},
	{name: "cold C build", project: inC, needs: "cc", reset: "rm -f *.o prog", argv: sh("make -sj2"), rounds: 15, peers: 1},
	{name: "cold C build, hiding **/.env", project: inC, needs: "cc", reset: "rm -f *.o prog", flags: hiding, argv: sh("make -sj2"), rounds: 15},
	{name: "cold Go build", project: inGo, needs: "go", reset: "rm -rf .cold m", argv: sh("GOCACHE=$PWD/.cold go build"), rounds: 5},
	{name: "Go test suite", project: inGo, needs: "go", argv: sh("GOCACHE=$PWD/.warm go test -count=1 ./..."), rounds: 21},
	{name: "grep -r, 10,000 files", project: tree, argv: sh("! grep -r absent src"), rounds: 31},
	{name: "grep -r, hiding **/.env", project: tree, flags: hiding, argv: sh("! grep -r absent src"), rounds: 15},
	{name: "git status", project: tree, argv: []string{"git", "status"}, rounds: 31},
	{name: "find", project: tree, argv: []string{"find", "src"}, rounds: 31},
	{name: "unpack 10,000 files", project: balls, reset: tidy, argv: sh(unpack), rounds: 11, peers: 1},
	{name: "unpack, waived", project: balls, reset: tidy, flags: waived, argv: sh(unpack), rounds: 11},
	{name: "unpack twice at once", project: balls, reset: tidy, argv: sh("(mkdir out2; tar xf src.tar -C out2) & " + unpack + "; wait $!"), rounds: 11},
	{name: "rm -rf", project: balls, reset: tidy + "; " + unpack, argv: sh("rm -rf out"), rounds: 11},
	{name: "rm -rf, waived", project: balls, reset: tidy + "; " + unpack, flags: waived, argv: sh("rm -rf out"), rounds: 11},
	{name: "npm ci", project: inNode, needs: "npm", reset: "rm -rf node_modules; sync", argv: sh("npm ci --offline --no-audit --cache .npm"), rounds: 7},
}
