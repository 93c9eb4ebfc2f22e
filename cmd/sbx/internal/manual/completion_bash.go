package manual

import (
	"fmt"
	"strings"

	"github.com/alecthomas/kong"

	"github.com/sbx/sbx/policy/shelltext"
)

// bashScript needs neither the bash-completion package nor a bash newer than
// the 3.2 of macOS. Its first function describes the grammar: given a
// subcommand and a flag or an argument's number, it sets what compgen is to
// offer, and it fails for a flag that takes no value.
const bashScript = `# bash completion for @NAME@

_@NAME@_offer() {
	case $1 in
@CASES@	*) return 1 ;;
	esac
}

_@NAME@() {
	local cur=$2 verb=${COMP_WORDS[1]} key= position=0 i word offer=()
	COMPREPLY=()
	for ((i = 2; i < COMP_CWORD; i++)); do
		word=${COMP_WORDS[i]}
		if [[ $word == [=:] ]]; then
			# bash splits --flag=value and host:port into three words.
			key=${key:-rest}
		elif [[ $key ]]; then
			key=
		elif [[ $word == -- ]]; then
			if declare -F _command_offset >/dev/null; then
				_command_offset $((i + 1))
				return
			fi
			key=file
			((i + 1 == COMP_CWORD)) && key=program
			break
		elif [[ $word != -* ]]; then
			((++position))
		elif _@NAME@_offer "$verb $word"; then
			key=$word
		fi
	done
	offer=()
	if ((COMP_CWORD == 1)); then
		key=verb
	elif [[ -z $key && $cur == -* ]]; then
		key=flags
	fi
	_@NAME@_offer "$verb ${key:-$position}" || [[ $key ]] || _@NAME@_offer "$verb flags"
	((${#offer[@]})) || return 0
	[[ $offer == -[fd] ]] && compopt -o filenames 2>/dev/null
	while IFS= read -r word; do
		COMPREPLY+=("$word")
	done < <(compgen "${offer[@]}" -- "$cur")
}

complete -F _@NAME@ @NAME@
`

func bashCompletion(app *kong.Application, choices Choices) string {
	var cases strings.Builder
	add := func(pattern, compgen string) { fmt.Fprintf(&cases, "\t%s) offer=(%s) ;;\n", pattern, compgen) }
	for _, command := range app.Children {
		var flags []string
		for _, f := range flagsOf(command) {
			flags = append(flags, spellings(f)...)
			for _, spelling := range spellings(f) {
				if !f.IsBool() {
					add("'"+command.Name+" "+spelling+"'", choices.offerFor(command, f.Value).compgen())
				}
			}
		}
		for i, argument := range choices.argumentOffers(command) {
			add(fmt.Sprintf("'%s %d'", command.Name, i), argument.compgen())
		}
		add("'"+command.Name+" flags'", offer{words: flags}.compgen())
	}
	add("*' verb'", offer{words: append(verbsOf(app.Node), "--help")}.compgen())
	add("*' program'", "-c")
	add("*' file'", "-f")
	return strings.NewReplacer("@NAME@", app.Name, "@CASES@", cases.String()).Replace(bashScript)
}

func (o offer) compgen() string {
	switch {
	case o.files:
		return "-f"
	case o.directories:
		return "-d"
	case o.words != nil:
		return shelltext.Join([]string{"-W", strings.Join(o.words, " ")})
	}
	return ""
}
