// Package autorun knows what other programs run or obey, unasked, once a directory
// is opened in them, and how sbx gets in front of those that are agents.
//
// One table holds both, so that no agent has a recipe whose settings a command could
// rewrite. Instructions such as AGENTS.md are left out: they are prose for a model,
// and change neither what is run nor how it is confined.
//
// It has no compatibility promise.
package autorun

import "iter"

// Kind is the sort of a Program.
type Kind uint8

// The kinds. None is for a name that no program loads.
const (
	None Kind = iota
	Git
	Sbx
	Agent
	Editor
)

// Program is one that takes settings from a project.
type Program struct {
	Name string
	Kind Kind
	// Loads are the entries of a project's directory that it runs or obeys.
	Loads []Entry
	// Recipe is nil unless sbx setup knows the program.
	Recipe *Recipe
}

// Entry is a file or a directory. Its Name is in lower case, and only that of a file may lack a leading dot.
type Entry struct{ Name, Why string }

// Recipe says how sbx gets in front of an agent.
type Recipe struct {
	// Variable makes the agent run its commands with the stand-in named Link. Without one, a hook is used.
	Variable, Link string
	// Where tells the user what to do with the output of sbx setup.
	Where string
	// Hook is nil for an agent that has none.
	Hook *Hook
	// LoadsEnvFile is set if the agent puts the project's EnvFile into the environment
	// of its hooks and shells, where it could choose sbx's profile or another shell.
	LoadsEnvFile bool
	// IgnoreEnvFile is the setting that stops it from doing so, if there is one.
	IgnoreEnvFile *Switch
}

// EnvFile is the file of variables that some agents load. Projects need it too often for it to be protected from all.
const EnvFile = ".env"

// Switch is a setting that is true or false, in a JSON file that is named from the home directory.
type Switch struct{ File, Section, Key string }

// Hook is how an agent calls a program before each use of a tool.
type Hook struct {
	Event string
	// Project is the variable that holds the directory in which the agent was started.
	Project string
	// Tools are all that run commands, its shell first.
	Tools []Tool
}

// Tool is a tool of an agent that takes a command, under the key "command".
type Tool struct {
	Name, Why string
	// Otherwise is a key that a call has in place of "command" if it runs nothing.
	Otherwise string
	// Refused is set if the command is in a language that no shell of sbx's takes.
	Refused bool
}

// Entries yields all that any program loads, with the kind of that program.
func Entries() iter.Seq2[Kind, Entry] {
	return func(yield func(Kind, Entry) bool) {
		for i := range programs {
			for _, entry := range programs[i].Loads {
				if !yield(programs[i].Kind, entry) {
					return
				}
			}
		}
	}
}

// KindOf says what loads an entry of this name, which has to be case-folded.
func KindOf(name string) Kind {
	for kind, entry := range Entries() {
		if entry.Name == name {
			return kind
		}
	}
	return None
}

// Agents returns the programs that have a recipe.
func Agents() (agents []Program) {
	for _, p := range programs {
		if p.Recipe != nil {
			agents = append(agents, p)
		}
	}
	return agents
}

// RecipeFor returns an agent's recipe, or nil.
func RecipeFor(agent string) *Recipe {
	for _, p := range programs {
		if p.Name == agent {
			return p.Recipe
		}
	}
	return nil
}
