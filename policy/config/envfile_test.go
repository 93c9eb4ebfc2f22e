//go:build unix

package config

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/joho/godotenv"

	"github.com/sbx/sbx/policy"
)

func TestEnvFileSyntax(t *testing.T) {
	const text = `# a comment, with = and "
export A=1
B = two words # a comment

C='$A stays'
D="${A}+$A\n\$A"
E="two
lines"
F= # empty
G="say \"hi\""
I: yaml
J=it's`
	for _, text := range texts(text, "\ufeff"+strings.ReplaceAll(text, "\n", "\r\n")+"\r\n\r\n", strings.ReplaceAll(text, "\n", "\r")) {
		f := newFixture(t)
		f.EnvFiles = texts(f.write("env", text))
		f.want(policy.Policy{Env: texts("A=1", "B=two words", "C=$A stays", "D=1+1\n$A", "E=two\nlines", "F=", `G=say "hi"`, "I=yaml", "J=it's")})
	}
}

func TestEnvFileAgreesWithGodotenv(t *testing.T) {
	for _, value := range words(3, "a", "é", "$A.", "${A}", "$NONE.", `\$A`, "$.", "=", "b#", "b c", "/b") {
		for _, line := range texts("B=%s", "B = %s # note", `export B="%s"`, `B="%s\n\"\\." # note`, "B='%s\n'", "B: %s") {
			text := "A=1\n" + fmt.Sprintf(line, value) + "\n"
			want, err1 := godotenv.Unmarshal(text)
			got, err2 := parseEnv("f", text)
			if err1 != nil || err2 != nil || len(got) != 2 || got[1].value != want["B"] {
				t.Fatalf("%q: got %+v, %v; want %q, %v", text, got, err2, want, err1)
			}
		}
	}
}

func TestEnvFileWithholds(t *testing.T) {
	const url, made = "URL=pg://u:sbx-withheld-URL@h/", "MADE=sbx-withheld-MADE"
	f := newFixture(t)
	f.Env = append(f.Env, "KUBECONFIG=/kube", "PLAIN=host")
	f.EnvFiles = texts(f.write("env", "PLAIN=a\nAPI_TOKEN=b\ndb_password=c\nURL=pg://u:p@h/\nMADE=x${API_TOKEN}\nTMPDIR=/\nhttps_proxy=h\nKUBECONFIG=/x\n"))
	c := f.want(policy.Policy{Env: texts("PLAIN=a", url, made)})
	if !strings.Contains(c.Notice, "API_TOKEN, db_password, URL, MADE, TMPDIR, https_proxy, KUBECONFIG") || !slices.Equal(c.Policy.Settings, f.EnvFiles) {
		t.Errorf("notice %q, settings %q", c.Notice, c.Policy.Settings)
	}
	f.Flags.Env = texts("DB_PASSWORD", "PLAIN=flag")
	f.want(policy.Policy{Env: texts("PLAIN=a", "db_password=c", url, made, "DB_PASSWORD", "PLAIN=flag")})
}

func TestEnvFileFaultsQuoteNoValue(t *testing.T) {
	for text, want := range map[string]string{
		"A=1\nCANARY\nB=CANARY":    ":2: ",
		"A=1\nCANARY":              ":2: ",
		"A='x\ny'\nB=\"CANARY\nC=": ":3: ",
		"A=${B:-CANARY}":           ":1: ",
		"A='a' CANARY":             ":1: ",
		"my-name=CANARY":           ":1: this is no assignment: write NAME=VALUE, with only letters, digits, _ and . in the name",
		"B=1\nA=${HOME}/CANARY":    ":2: A refers to HOME, which no earlier line sets",
		"A=$HOME/CANARY":           ":1: A refers to HOME,",
		"A=pg://u:p$CANARY@h/":     ":1: A refers to a $NAME,",
		"A B=CANARY":               ":1: ",
		"A=CANARY\n" + strings.Repeat("A=$A$A$A$A\n", 40): "over 128 KB",
	} {
		f := newFixture(t)
		f.EnvFiles = texts(f.write("env", text))
		if _, err := Load(f.Sources); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "CANARY") {
			t.Errorf("%.30q: got %v", text, err)
		}
	}
}

func TestEnvFileFollowsNoLinkOutOfTheWorkspace(t *testing.T) {
	f := newFixture(t)
	f.must(os.Symlink(f.write("outside/env", "A=b"), f.Workspace+"/file"))
	f.must(os.Symlink(f.home+"/outside", f.Workspace+"/folder"))
	f.must(os.Symlink(f.write("project/real", "A=b"), f.Workspace+"/inner"))
	for name, ok := range map[string]bool{"file": false, "folder/env": false, "inner": true, "../outside/env": true} {
		if p, _, err := EnvFiles(policy.Policy{}, f.Workspace, f.Env, name); (err == nil) != ok || ok != slices.Contains(p.Env, "A=b") {
			t.Errorf("%s: got %q, %v", name, p.Env, err)
		}
	}
}

func FuzzEnvFile(f *testing.F) {
	f.Add("export A=\"a\\\"\n$B\" # c\nB: '${A}'")
	f.Fuzz(func(t *testing.T, raw string) {
		text, _ := plainText("f", []byte(raw))
		variables, _ := parseEnv("f", string(text))
		for _, v := range variables {
			if v.name == "" || strings.ContainsAny(v.name, "=\x00") || strings.Contains(v.value, "\x00") {
				t.Fatalf("got %+v", v)
			}
		}
	})
}
