//go:build linux && (amd64 || arm64)

package patch

import (
	"bytes"
	"cmp"
	"crypto/sha1"
	"fmt"
	"io"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/rogpeppe/go-internal/diff"
	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/helper/undo"
)

// Printer writes patches. Errors in writing are left to Out to keep, as a bufio.Writer does.
type Printer struct {
	Out io.Writer
	// Name turns a path into the one that is shown.
	Name func(path string) string
	// Terminal escapes control characters and leaves out binary content. Colour needs it.
	Terminal, Colour bool
}

const (
	// maxSize bounds a file that is read into memory to be compared.
	maxSize = 64 << 20
	// sniffed is how far git looks for a NUL, to call a file binary.
	sniffed = 8000

	bold, red, green, cyan = "1", "31", "32", "36"
)

// change is a File with its content.
type change struct {
	undo.File
	old, new []byte
}

func read(f undo.File) (c change, err error) {
	c.File = f
	if f.Old.Read == nil && f.New.Read == nil {
		return c, nil
	} else if max(f.Old.Size, f.New.Size) > maxSize {
		return c, fmt.Errorf("it is larger than %d MiB", maxSize>>20)
	}
	if f.Old.Read != nil {
		c.old, err = f.Old.Read()
	}
	if f.New.Read != nil && err == nil {
		c.new, err = f.New.Read()
	}
	return c, err
}

func (c change) isBinary() bool {
	hasNUL := func(data []byte) bool { return bytes.IndexByte(data[:min(len(data), sniffed)], 0) >= 0 }
	return hasNUL(c.old) || hasNUL(c.new)
}

// isEmpty reports a change that a patch has no words for, such as one of time alone.
func (c change) isEmpty() bool {
	return c.Old.Path == c.New.Path && gitMode(c.Old) == gitMode(c.New) && bytes.Equal(c.old, c.new)
}

// hunks returns the unified diff without its header.
func (c change) hunks() []byte {
	const headerLines = 3
	parts := bytes.SplitN(diff.Diff("", c.old, "", c.new), []byte("\n"), headerLines+1)
	return parts[len(parts)-1]
}

// gitMode is one of the few modes that git knows.
func gitMode(v undo.Version) string {
	switch {
	case v.Path == "":
		return ""
	case v.Mode&unix.S_IFMT == unix.S_IFLNK:
		return "120000"
	case v.Mode&unix.S_IXUSR != 0:
		return "100755"
	}
	return "100644"
}

// Patch prints one file's patch. If its content cannot be had, it prints nothing and says why.
func (p Printer) Patch(f undo.File) error {
	c, err := read(f)
	if err != nil || c.isEmpty() {
		return err
	}
	if changesType := f.Old.Path != "" && f.New.Path != "" && (f.Old.Mode^f.New.Mode)&unix.S_IFMT != 0; changesType {
		p.print(change{File: undo.File{Old: f.Old}, old: c.old})
		c = change{File: undo.File{New: f.New}, new: c.new}
	}
	p.print(c)
	return nil
}

func (p Printer) print(c change) {
	oldName, newName := p.Name(cmp.Or(c.Old.Path, c.New.Path)), p.Name(cmp.Or(c.New.Path, c.Old.Path))
	a, b, oldMode, newMode := quote("a/"+oldName), quote("b/"+newName), gitMode(c.Old), gitMode(c.New)
	p.line(bold, "diff --git "+a+" "+b)
	sameMode := ""
	switch {
	case oldMode == "":
		a = "/dev/null"
		p.line(bold, "new file mode "+newMode)
	case newMode == "":
		b = "/dev/null"
		p.line(bold, "deleted file mode "+oldMode)
	case oldMode != newMode:
		p.line(bold, "old mode "+oldMode)
		p.line(bold, "new mode "+newMode)
	default:
		sameMode = " " + oldMode
	}
	if oldName != newName {
		p.line(bold, "rename from "+quote(oldName))
		p.line(bold, "rename to "+quote(newName))
	}
	switch {
	case bytes.Equal(c.old, c.new):
	case !c.isBinary():
		p.line(bold, "--- "+label(a))
		p.line(bold, "+++ "+label(b))
		for line := range bytes.Lines(c.hunks()) {
			p.line(lineColour(line[0]), string(line[:len(line)-1]))
		}
	case p.Terminal:
		p.line("", "Binary files "+a+" and "+b+" differ")
	default:
		p.line("", "index "+objectID(c.Old, c.old)+".."+objectID(c.New, c.new)+sameMode)
		p.line("", "GIT binary patch")
		p.literal(c.new)
		p.literal(c.old) // for git apply --reverse
	}
}

func lineColour(first byte) string {
	switch first {
	case '-':
		return red
	case '+':
		return green
	case '@':
		return cyan
	}
	return ""
}

// label ends a name that has a space with a tab, as patch(1) needs.
func label(name string) string {
	if strings.Contains(name, " ") {
		return name + "\t"
	}
	return name
}

// objectID is git's name for the content, without which it applies no binary patch.
func objectID(v undo.Version, content []byte) string {
	sum := make([]byte, sha1.Size)
	if v.Path != "" {
		hash := sha1.New()
		_, _ = fmt.Fprintf(hash, "blob %d\x00%s", len(content), content)
		sum = hash.Sum(nil)
	}
	return fmt.Sprintf("%x", sum)
}

func (p Printer) line(colour, text string) {
	if p.Terminal {
		text = escape(text)
	}
	_, _ = io.WriteString(p.Out, p.paint(colour, text)+"\n")
}

func (p Printer) paint(colour, text string) string {
	if !p.Colour || colour == "" || text == "" {
		return text
	}
	return "\x1b[" + colour + "m" + text + "\x1b[m"
}

// isPlain reports whether a character shows as itself. Those that reorder or hide text do not.
func isPlain(r rune) bool { return unicode.IsGraphic(r) && r != utf8.RuneError }

// escape spells out what a terminal could take for a command. Tabs stay.
func escape(text string) string {
	var out strings.Builder
	for text != "" {
		r, size := utf8.DecodeRuneInString(text)
		if isPlain(r) || r == '\t' {
			out.WriteString(text[:size])
		} else {
			out.WriteString(strings.Trim(fmt.Sprintf("%+q", text[:size]), `"`))
		}
		text = text[size:]
	}
	return out.String()
}

// quote writes a name as git does with core.quotePath off.
func quote(name string) string {
	var out strings.Builder
	for rest := name; rest != ""; {
		r, size := utf8.DecodeRuneInString(rest)
		switch {
		case r == '"' || r == '\\':
			out.WriteString(`\` + string(r))
		case isPlain(r):
			out.WriteRune(r)
		default:
			for _, b := range []byte(rest[:size]) {
				fmt.Fprintf(&out, `\%03o`, b)
			}
		}
		rest = rest[size:]
	}
	if out.Len() == len(name) {
		return name
	}
	return `"` + out.String() + `"`
}
