package manual

import (
	"fmt"
	"strings"

	"github.com/alecthomas/kong"

	"github.com/sbx/sbx/policy/shelltext"
)

const fishScript = `# fish completion for @NAME@

# Whether the cursor is among this subcommand's own words, and at its Nth argument if N is given.
function __@NAME@_in -a verb n
    set -l words (commandline -opc)
    test "$words[2]" = $verb; and not contains -- -- $words; or return
    test -z "$n"; and return
    set -l value
    for word in $words[3..-1]
        if test -n "$value"
            set value
        else if contains -- $word @VALUED@
            set value next
        else if not string match -q -- '-*' $word
            set n (math $n - 1)
        end
    end
    test -z "$value" -a $n = 0
end

function __@NAME@_program
    set -l words (commandline -opc)
    set -l dashes (contains -i -- -- $words); or return
    set -e words[1..$dashes]
    set words (string escape -- $words) (commandline -ct)
    complete -C "$words"
end

complete -c @NAME@ -f -a '(__@NAME@_program)'
`

func fishCompletion(app *kong.Application, choices Choices) string {
	var rules strings.Builder
	var valued []string
	add := func(condition string, words ...string) {
		fmt.Fprintf(&rules, "complete -c %s %s\n", app.Name, shelltext.Join(append([]string{"-n", condition}, words...)))
	}
	for _, command := range app.Children {
		add("__fish_use_subcommand", "-a", command.Name, "-d", command.Help)
		in := "__" + app.Name + "_in " + command.Name
		for _, f := range flagsOf(command) {
			words := []string{"-l", f.Name, "-d", f.Help}
			if f.Short != 0 {
				words = append(words, "-s", string(f.Short))
			}
			if !f.IsBool() {
				words = append(append(words, "-r"), choices.offerFor(command, f.Value).fishOptions()...)
				if command.Positional != nil {
					valued = append(valued, spellings(f)...)
				}
			}
			add(in, words...)
		}
		for i, argument := range choices.argumentOffers(command) {
			add(fmt.Sprint(in, " ", i), argument.fishOptions()...)
		}
	}
	return strings.NewReplacer("@NAME@", app.Name, "@VALUED@", strings.Join(valued, " ")).Replace(fishScript) + rules.String()
}

func (o offer) fishOptions() []string {
	switch {
	case o.files:
		return []string{"-F"}
	case o.directories:
		return []string{"-f", "-a", "(__fish_complete_directories)"}
	}
	return []string{"-f", "-a", strings.Join(o.words, " ")}
}
