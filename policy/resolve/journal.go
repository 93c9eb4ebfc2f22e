package resolve

import (
	"slices"

	"github.com/sbx/sbx/policy/hostenv"
)

// hideJournal hides the undo journals, whatever is waived. They hold other
// workspaces' files, and undo writes where they say.
func hideJournal(m *machine, d *draft) error {
	if m.OS != "linux" {
		return nil
	}
	// Other runs may have no XDG_STATE_HOME, or another HOME.
	envs := []hostenv.Env{m.Env}
	for _, home := range m.homes {
		envs = append(envs, hostenv.Env{"HOME=" + home})
	}
	var dirs []string
	for _, env := range envs {
		if dir := env.JournalDir(); dir != "" && !slices.Contains(dirs, dir) {
			dirs = append(dirs, dir)
			hide(d, m.Follow(dir), "the undo journal is", false)
		}
	}
	return nil
}
