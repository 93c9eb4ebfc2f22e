package main

import (
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// tableOf returns the packages in the first column of the table under a heading of SECURITY.md.
func tableOf(t *testing.T, heading string) (packages []string) {
	text, err := os.ReadFile("../../SECURITY.md")
	if err != nil {
		t.Fatal(err)
	}
	_, section, _ := strings.Cut(string(text), "# "+heading+"\n")
	section, _, _ = strings.Cut(section, "\n#")
	for _, row := range regexp.MustCompile(`(?m)^\|[^|]*`).FindAllString(section, -1) {
		for _, name := range regexp.MustCompile("`([^`]+)`").FindAllStringSubmatch(row, -1) {
			packages = append(packages, name[1])
		}
	}
	if len(packages) == 0 {
		t.Fatalf("SECURITY.md lists no package under %q", heading)
	}
	return packages
}

func TestTrustedPackagesImportOnlyEachOther(t *testing.T) {
	trusted, entries, others := tableOf(t, "Trusted packages"), tableOf(t, "Ways in"), tableOf(t, "Not trusted")
	listed := slices.Concat(trusted, entries, others)
	var linked []string
	for _, system := range []string{"linux", "darwin"} {
		list := exec.Command("go", "list", "-deps", "-f", `{{if and .Module .Module.Main}}{{.Module.Path}} {{.ImportPath}} {{join .Imports " "}}{{end}}`, ".", "../sbx-serve")
		list.Env = append(os.Environ(), "GOOS="+system, "CGO_ENABLED=0")
		out, err := list.Output()
		if err != nil {
			t.Fatal(err)
		}
		for line := range strings.Lines(string(out)) {
			words := strings.Fields(line)
			module := words[0] + "/"
			name := strings.TrimPrefix(words[1], module)
			if linked = append(linked, name); !slices.Contains(listed, name) {
				t.Errorf("SECURITY.md does not say whether %s is trusted", name)
			}
			for _, imported := range words[2:] {
				if own, ok := strings.CutPrefix(imported, module); ok && slices.Contains(trusted, name) && !slices.Contains(trusted, own) {
					t.Errorf("%s is trusted, and imports %s, which is not", name, own)
				}
			}
		}
	}
	for _, name := range listed {
		if !slices.Contains(linked, name) {
			t.Errorf("SECURITY.md lists %s, which is in neither binary", name)
		}
	}
}
