package toolchain

import (
	"io/fs"
	"path"
	"strings"

	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/policy/hostenv"
)

// copyMark starts a settings file that sbx has put into the cache, which tells it from one that the tool wrote.
const copyMark = "sbx copied this from your settings, without their secrets"

// movedBySettings returns the directory that one of the user's settings names, or "".
// Each is a copy's name and the setting's keys, joined by colons.
func (pl *planner) movedBySettings(settings string) string {
	for setting := range strings.FieldsSeq(settings) {
		keys := strings.Split(setting, ":")
		dir := pl.copies.Value(keys[0], keys[1:]...)
		for _, home := range []string{"${user.home}", "${HOME}", "$HOME"} {
			dir = strings.Replace(dir, home, "~", 1)
		}
		if dir = hostenv.ExpandHome(dir, pl.home); path.IsAbs(dir) {
			return dir
		}
	}
	return ""
}

// placeSettings gives a tool that looks for its settings in its own directory the copy with
// that name. With none, it gets a link to the user's file if the policy lets it read that.
func (t *toolSetup) placeSettings(name, copyName, original string) {
	file := SeedFile{Path: t.dir + "/" + name}
	if text, ok := t.copies.Text(copyName); ok {
		file.Text = marked(name, text)
	} else if at := t.Follow(original); at.IsFile() && t.policy.MayRead(at.Path) {
		file.Link = at.Path
	}
	t.place(file)
}

func marked(name, text string) string {
	if strings.HasSuffix(name, ".xml") || strings.HasSuffix(name, ".Config") {
		return "<!-- " + copyMark + " -->\n" + text
	}
	return "# " + copyMark + "\n" + text
}

// place compares at each start, where a stamp would miss what a command has done to the file.
func (t *toolSetup) place(file SeedFile) {
	if !policy.Within(t.own, t.policy.CacheDir()) {
		return // the tool reads another run's cache
	}
	at := t.policy.CacheDir() + "/" + file.Path
	var old SeedFile
	switch info := t.Lstat(at); {
	case info.Mode&fs.ModeSymlink != 0:
		old.Link = t.Follow(at).Path
	case info.IsFile():
		old.Text = t.readText(at)
	}
	isToolsOwn := file.Text+file.Link == "" && old.Link == "" && !strings.Contains(old.Text, copyMark)
	if isToolsOwn || old.Text == file.Text && old.Link == file.Link {
		return
	}
	files := []SeedFile{file}
	if file.Text == "" {
		files = []SeedFile{{Path: file.Path, Remove: true}, file}
	}
	t.Seeds = append(t.Seeds, Seed{Files: func() []SeedFile { return files }})
}
