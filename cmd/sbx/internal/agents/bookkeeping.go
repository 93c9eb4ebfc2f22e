package agents

import (
	"os"
	"path"
	"strings"
)

// bookkeeping are the files in a temp directory that agents have their shell write
// around each command. Under read-only every command would fail on them.
var bookkeeping = []struct{ pattern, why string }{
	{"claude-*-cwd", "Claude Code learns the current folder from it"},
	{"gemini-shell-*/*.tmp", "Gemini CLI learns of background jobs from it"},
}

// PrepareBookkeeping makes the files that shell text names, one of each kind,
// since the sandbox can only open them. tidy removes those that stayed empty.
func PrepareBookkeeping(text string) (files []string, tidy func()) {
	var made []string
	for _, kind := range bookkeeping {
		file := findInTemp(text, kind.pattern)
		if file == "" {
			continue
		}
		// A directory that is a link could lead anywhere.
		if inSubdirectory := strings.Contains(kind.pattern, "/"); inSubdirectory && !isRealDirectory(path.Dir(file)) {
			continue
		}
		if f, err := os.OpenFile(file, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600); err == nil && f.Close() == nil {
			made = append(made, file)
		}
		if info, err := os.Lstat(file); err == nil && info.Mode().IsRegular() {
			files = append(files, file)
		}
	}
	return files, func() {
		for _, file := range made {
			if info, err := os.Lstat(file); err == nil && info.Size() == 0 {
				_ = os.Remove(file) // the agent does without it
			}
		}
	}
}

func isRealDirectory(name string) bool {
	info, err := os.Lstat(name)
	return err == nil && info.IsDir()
}

// findInTemp returns the last path in shell text that matches pattern in a temp directory.
func findInTemp(text, pattern string) string {
	start, _, _ := strings.Cut(pattern, "*")
	for end := len(text); ; {
		if end = strings.LastIndex(text[:end], "/"+start); end < 0 {
			return ""
		}
		name := text[end+1:]
		name = name[:strings.IndexAny(name+" ", " \t\n'\"`;&|<>()\\$")]
		if ok, _ := path.Match(pattern, name); !ok || path.Clean(name) != name {
			continue
		}
		for _, temp := range []string{os.Getenv("CLAUDE_CODE_TMPDIR"), os.Getenv("TMPDIR"), "/tmp"} {
			if path.IsAbs(temp) && strings.HasSuffix(text[:end], path.Clean(temp)) {
				return path.Join(temp, name)
			}
		}
	}
}
