package manual

import (
	"fmt"
	"strings"

	"github.com/alecthomas/kong"

	"github.com/sbx/sbx/policy/shelltext"
)

// zshScript works both as a file in fpath and when sourced.
const zshScript = `#compdef @NAME@

_@NAME@() {
	local -a verbs=(
@VERBS@	)
	if ((CURRENT == 2)); then
		_describe subcommand verbs
		return
	fi
	local dashes=${words[(i)--]}
	if ((dashes < CURRENT)); then
		shift $dashes words
		((CURRENT -= dashes))
		_normal
		return
	fi
	shift words
	((CURRENT--))
	case $words[1] in
@CASES@	esac
}

if [[ $zsh_eval_context[-1] == loadautofunc ]]; then
	_@NAME@ "$@"
else
	compdef _@NAME@ @NAME@
fi
`

func zshCompletion(app *kong.Application, choices Choices) string {
	var verbs, cases strings.Builder
	escape := strings.NewReplacer(`\`, `\\`, `[`, `\[`, `]`, `\]`, `:`, `\:`).Replace
	add := func(spec string) { cases.WriteString(" \\\n\t\t" + shelltext.Quote(spec)) }
	for _, command := range app.Children {
		fmt.Fprintf(&verbs, "\t\t%s\n", shelltext.Quote(command.Name+":"+command.Help))
		fmt.Fprintf(&cases, "\t%s) _arguments :", command.Name)
		for _, f := range flagsOf(command) {
			for _, spec := range spellings(f) {
				value := ""
				if !f.IsBool() {
					value = ":" + escape(f.FormatPlaceHolder()) + ":" + choices.offerFor(command, f.Value).action()
					if strings.HasPrefix(spec, "--") {
						spec += "="
					}
				}
				if f.IsSlice() {
					spec = "*" + spec
				}
				add(spec + "[" + escape(f.Help) + "]" + value)
			}
		}
		for _, argument := range choices.argumentOffers(command) {
			add(":argument:" + argument.action())
		}
		cases.WriteString(" ;;\n")
	}
	return strings.NewReplacer("@NAME@", app.Name, "@VERBS@", verbs.String(), "@CASES@", cases.String()).Replace(zshScript)
}

// action is the offer as _arguments takes it.
func (o offer) action() string {
	switch {
	case o.files:
		return "_files"
	case o.directories:
		return "_files -/"
	case o.words != nil:
		return "(" + strings.Join(o.words, " ") + ")"
	}
	return " "
}
