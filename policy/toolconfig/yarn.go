package toolconfig

import (
	"slices"
	"strings"

	"github.com/sbx/sbx/policy/hostenv"
)

// YarnScript is the name of a script for Node among the copies, which has Yarn read them in place of the
// originals. Yarn is the one tool that no variable can lead there: it looks in each directory above the
// project, the home directory too, and stops at a file that it cannot read.
const YarnScript = "yarn.cjs"

// YarnFiles are the copies that the script knows.
func YarnFiles() []string { return []string{".npmrc", ".yarnrc", ".yarnrc.yml"} }

// OuterScript returns the YarnScript that an outer sbx has had Node load, or "".
func OuterScript(env hostenv.Env) string {
	options, isOurs := strings.CutSuffix(env.Get("NODE_OPTIONS"), "/"+YarnScript+`"`)
	if _, dir, ok := strings.CutLast(options, `--require "`); ok && isOurs {
		return dir + "/" + YarnScript
	}
	return ""
}

const yarnScript = `if (/yarn[^/]*$/.test(process.argv[1])) {
  const fs = require("fs"), path = require("path");
  const readable = file => {
    if (typeof file !== "string" || !/\/\.(npmrc|yarnrc(\.yml)?)$/.test(file)) return file;
    try { fs.closeSync(fs.openSync(file, "r")); return file; } catch (e) { if (e.code !== "EACCES" && e.code !== "EPERM") return file; }
    const copy = path.join(__dirname, path.basename(file));
    const inHome = fs.realpathSync(path.dirname(file)) === fs.realpathSync(require("os").homedir());
    return inHome && fs.existsSync(copy) ? copy : "/dev/null";
  };
  for (const name of ["readFile", "readFileSync"]) {
    const read = fs[name];
    fs[name] = (file, ...rest) => read(readable(file), ...rest);
  }
}
`

func (pl *planner) addYarnScript() {
	if slices.ContainsFunc(pl.Copies, func(c Copy) bool { return slices.Contains(YarnFiles(), c.Name) }) {
		pl.Copies = append(pl.Copies, Copy{Name: YarnScript, Text: yarnScript})
	}
}
