package manual

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/alecthomas/kong"

	"github.com/sbx/sbx/cmd/sbx/internal/agents"
	"github.com/sbx/sbx/helper/protocol"
)

// page writes man(7) source.
type page struct{ *strings.Builder }

// roff keeps text from being read as requests or escapes, or set as typography.
func roff(text string) string {
	return `\&` + strings.NewReplacer(`\`, `\e`, "-", `\-`, "'", `\(aq`, "`", `\(ga`, "~", `\(ti`, "\n", " ").Replace(text)
}

func (p page) request(name, text string) { fmt.Fprintf(p.Builder, ".%s\n%s\n", name, roff(text)) }

func (p page) entry(term, text string) {
	fmt.Fprintf(p.Builder, ".TP\n.B %s\n%s\n", roff(term), roff(text))
}

func (p page) section(title string) { fmt.Fprintf(p.Builder, ".SH %s\n", title) }

// Page returns the man page. date is the commit's, in the form of RFC 3339.
func Page(app *kong.Application, version, date string) string {
	p := page{new(strings.Builder)}
	day, _, _ := strings.Cut(date, "T")
	fmt.Fprintf(p.Builder, ".TH %s 1 %q %q\n.nh\n.ad l\n", strings.ToUpper(app.Name), day, "sbx "+version)
	p.section("NAME")
	fmt.Fprintf(p.Builder, "%s \\- %s\n", roff(app.Name), roff(strings.ToLower(strings.TrimSuffix(app.Help, "."))))
	p.section("SYNOPSIS")
	p.WriteString(".nf\n")
	for _, command := range app.Children {
		p.WriteString(roff(app.Name+" "+synopsis(command)) + "\n")
	}
	p.WriteString(".fi\n")
	p.section("DESCRIPTION")
	p.WriteString(roff("By default the command can write the workspace, the temp folders and a cache of its own. "+
		"It cannot change .git, read credentials or reach the network. What this machine cannot enforce is refused "+
		"before the command starts. After a failed run, sbx lists what it denied, with the flag that allows it.") + "\n")
	p.section("COMMANDS")
	for i, command := range app.Children {
		p.command(command, app.Children[:i])
	}
	p.section("SHELL LINKS")
	for _, shell := range agents.Shells {
		p.entry("sbx-"+shell+" ARG...", "Run "+shell+" with these arguments in the sandbox.")
	}
	p.entry(agents.PrefixName+" TEXT", "Run shell text in the sandbox.")
	p.section("EXIT STATUS")
	p.WriteString("The command's own, or 128+N after signal N, or:\n")
	p.entry(fmt.Sprint(protocol.ExitTimeout), "The time ran out.")
	p.entry(fmt.Sprint(protocol.ExitRefused), "sbx refused or failed.")
	p.entry(fmt.Sprint(protocol.ExitNotExecutable), "The program is not executable.")
	p.entry(fmt.Sprint(protocol.ExitNotFound), "The program was not found.")
	p.section("FILES")
	p.entry("~/.config/sbx/config.toml", "Your settings and profiles.")
	p.entry(".sbx.toml", "A project's settings. They can widen the sandbox only after sbx trust.")
	p.section("EXAMPLES")
	p.WriteString(".nf\n")
	for _, guide := range guides {
		for line := range strings.Lines(strings.TrimSpace(guide.examples)) {
			p.WriteString(roff(app.Name+strings.TrimPrefix(strings.TrimSpace(line), "sbx")) + "\n")
		}
	}
	p.WriteString(".fi\n")
	p.section("SEE ALSO")
	p.WriteString("The docs folder of the release archive, or /usr/share/doc/sbx.\n")
	return p.String()
}

func synopsis(command *kong.Node) string {
	for _, guide := range guides {
		if guide.name == command.Name {
			return guide.name + " " + guide.usage
		}
	}
	if slices.ContainsFunc(command.Flags, func(f *kong.Flag) bool { return f.Short == 'c' }) {
		return command.Summary() + " -- PROG [ARG...]"
	}
	return command.Summary()
}

// command refers to an earlier subcommand for each group of flags that both have.
func (p page) command(command *kong.Node, earlier []*kong.Node) {
	p.request("SS "+roff(command.Name), command.Help)
	for _, argument := range command.Positional {
		p.entry(argument.ShortSummary(), argument.Help)
	}
	titles := []string{""}
	for _, f := range command.Flags {
		if f.Group != nil && !slices.Contains(titles, f.Group.Title) {
			titles = append(titles, f.Group.Title)
		}
	}
	var references []string
	for _, title := range titles {
		own := entries(command, title)
		same := slices.IndexFunc(earlier, func(other *kong.Node) bool { return slices.Equal(own, entries(other, title)) })
		if title != "" && same >= 0 {
			references = append(references, title+" (see "+earlier[same].Name+")")
			continue
		}
		if title != "" {
			p.request("PP", title+":")
		}
		for _, e := range own {
			p.entry(e[0], e[1])
		}
	}
	if references != nil {
		p.request("PP", "More flags: "+strings.Join(references, ", ")+".")
	}
}

// entries returns the term and the text of each flag in a group, or in none if title is "".
func entries(command *kong.Node, title string) (list [][2]string) {
	for _, f := range command.Flags {
		if !f.Hidden && cmp.Or(f.Group, &kong.Group{}).Title == title {
			list = append(list, [2]string{f.String(), kong.DefaultHelpValueFormatter(f.Value)})
		}
	}
	return list
}
