// Package manual describes the command line: --help, the man page and the shells'
// completion scripts. All are made from kong's model of the flags, so that they
// cannot disagree with the parser.
package manual

import (
	"fmt"
	"slices"
	"strings"

	"github.com/alecthomas/kong"
)

// screenWidth is that of the smallest usual terminal, which has 24 lines.
const screenWidth = 80

// guides are for the commands that a new user needs. The first screen only names the others.
var guides = []struct{ name, usage, examples string }{
	{"run", "[flags] -- PROG [ARG...]  |  -c 'SHELL TEXT'", `
  sbx run -- make test
  sbx run --policy read-only -c 'git diff | wc -l'
  sbx run --allow-host registry.example.com -- npm install`},
	{"history", "[flags]", ""},
	{"diff", "[flags] [PATH...]", `
  sbx diff --stat
  sbx diff --since 3f9c src > changes.patch`},
	{"undo", "[flags] [PATH...]", `
  sbx undo
  sbx undo --run 3f9c src/main.go`},
	{"why", "[flags] read|write|connect|env TARGET", `
  sbx why write .git/config
  sbx why --allow-host '*.example.com' connect pkg.example.com:443`},
	{"learn", "[flags] -- PROG [ARG...]  |  -c 'SHELL TEXT'", `
  sbx learn -- make install`},
	{"doctor", "[flags]", `
  sbx doctor --json`},
	{"trust", "[flags]", ""},
	{"setup", "[flags] AGENT", ""},
}

// Help prints the help that ctx asks for. It fits one screen, unless full is set.
func Help(options kong.HelpOptions, ctx *kong.Context, full bool) error {
	command := ctx.Selected()
	if command == nil {
		_, err := fmt.Fprint(ctx.Stdout, overview(ctx.Model.Node))
		return err
	}
	usage, examples := command.Summary(), ""
	for _, guide := range guides {
		if guide.name == command.Name && guide.examples != "" {
			usage, examples = guide.name+" "+guide.usage, "\nExamples:"+guide.examples+"\n"
		}
	}
	hasGroups := slices.ContainsFunc(command.Flags, func(f *kong.Flag) bool { return f.Group != nil })
	if full || !hasGroups {
		if err := kong.DefaultHelpPrinter(options, ctx); err != nil {
			return err
		}
		_, err := fmt.Fprint(ctx.Stdout, examples)
		return err
	}
	_, err := fmt.Fprintf(ctx.Stdout, "Usage: sbx %s\n%s\n\n%s%s\nsbx help %s describes each flag.\n",
		usage, command.Help, flagSummary(command.Flags), examples, command.Name)
	return err
}

func overview(top *kong.Node) string {
	text, others, examples := "Usage: sbx COMMAND [flags]\n"+top.Help+"\n\n", []string{}, ""
	described := map[string]bool{}
	for _, guide := range guides {
		described[guide.name] = true
		if guide.name == "run" || guide.name == "why" {
			examples += guide.examples
		}
	}
	for _, command := range top.Children {
		if described[command.Name] {
			text += fmt.Sprintf("  %-8s%s\n", command.Name, command.Help)
		} else {
			others = append(others, command.Name)
		}
	}
	return text + "\n" + wrap("Also: ", others) + "\nExamples:" + examples +
		"\n\nsbx COMMAND --help lists its flags, and sbx help COMMAND describes them.\n"
}

// flagSummary lists the flags by group, without their descriptions.
func flagSummary(flags []*kong.Flag) (text string) {
	var titles []string
	groups := map[string][]string{}
	for _, f := range flags {
		title, word := "Other", "--"+f.Name
		if f.Group != nil {
			title = f.Group.Title
		}
		if f.Short != 0 {
			word = "-" + string(f.Short)
		}
		if !f.IsBool() {
			word += " " + f.PlaceHolder
		}
		if groups[title] == nil {
			titles = append(titles, title)
		}
		groups[title] = append(groups[title], word)
	}
	for _, title := range titles {
		text += wrap(fmt.Sprintf("%-13s", title), groups[title])
	}
	return text
}

// wrap sets words in lines that hang from a label.
func wrap(label string, words []string) (text string) {
	line := label
	for _, word := range words {
		if len(line)+len(word) >= screenWidth {
			text, line = text+strings.TrimRight(line, " ")+"\n", strings.Repeat(" ", len(label))
		}
		line += word + "  "
	}
	return text + strings.TrimRight(line, " ") + "\n"
}
