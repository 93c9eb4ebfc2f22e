package resolve

import (
	"path"
	"slices"
)

// personalDirs are the directories of a home that hold the user's own files or many programs' data, and no one project.
var personalDirs = []string{
	"Desktop", "Documents", "Downloads", "Music", "Pictures", "Public", "Templates", "Videos", "Movies", "Library", "Applications", "Dropbox", "OneDrive",
	"snap", ".config", ".local", ".cache",
}

// isPersonal reports one of personalDirs itself.
func (m *machine) isPersonal(dir string) bool {
	return slices.Contains(m.homes, path.Dir(dir)) && slices.Contains(personalDirs, path.Base(dir))
}
