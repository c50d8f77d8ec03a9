package completion

import (
	"strings"
	"testing"

	"github.com/urfave/cli/v3"
)

var root = &cli.Command{
	Flags: []cli.Flag{
		&cli.StringFlag{Name: "directory", Aliases: []string{"C"}, Usage: "look in `DIR`"},
		&cli.StringFlag{Name: "file", Aliases: []string{"f"}, Usage: "read `FILE`"},
		&cli.BoolFlag{Name: "version", Local: true},
	},
	Commands: []*cli.Command{
		{Name: "run", ArgsUsage: "[JOB...]", Flags: []cli.Flag{&cli.BoolFlag{Name: "verbose"}}},
		{Name: "why", ArgsUsage: "[JOB]"},
		{Name: "image", Commands: []*cli.Command{{Name: "import", ArgsUsage: "NAME PATH"}}},
		{Name: "completion", ArgsUsage: "bash|zsh"},
		{Name: "hidden", Hidden: true},
	},
}

// jobs returns awkward job names or, if -C or -f has a value, one name that shows those values.
func jobs(dir, file string) []string {
	if dir+file != "" {
		return []string{dir + "+" + file}
	}
	return []string{"build[it's $HOME]", "test:unit", "two\nlines"}
}

func TestAnswerBash(t *testing.T) {
	t.Setenv("HOME", "/home")
	// In each line, | is where the tail starts.
	for line, want := range map[string]string{
		"ingot |":                      "words run why image completion",
		"ingot help image |i":          "words import",
		"ingot run |--v":               "words --verbose",
		"ingot run |":                  `words build\[it\'s\ \$HOME\] test:unit`,
		`ingot run |build\[`:           `words build\[it\'s\ \$HOME\]`,
		"ingot run '|b":                `words build[it'\''s $HOME]`,
		`ingot run "|b`:                `words build[it's "\$"HOME]`,
		"ingot run test:|u":            "words unit",
		"ingot run test:unit |t":       "words",
		"ingot why test:unit |":        "words",
		"ingot -C ~/a run --file=b |":  "words /home/a+b",
		"ingot run --file=|":           "files",
		"ingot run -C |":               "folders",
		"ingot image import tools:1 |": "files",
		"ingot completion |z":          "words zsh",
	} {
		head, tail, _ := strings.Cut(line, "|")
		got := strings.ReplaceAll(AnswerBash(root, head+tail, tail, jobs), "\n", " ")
		if got != want {
			t.Errorf("%s gives %s, want %s", line, got, want)
		}
	}
}

// FuzzAnswerBash checks that no line causes a panic, and that a job name, once inserted, is read back as that name.
func FuzzAnswerBash(f *testing.F) {
	f.Add(`ingot run "b\`, "a[$(b) 'c' \"d\" \\]")
	f.Fuzz(func(t *testing.T, line, name string) {
		AnswerBash(root, line, name, jobs)

		onlyName := func(string, string) []string { return []string{name} }
		for _, openQuote := range []string{"", `'`, `"`} {
			start := "ingot run " + openQuote
			_, inserted, offered := strings.Cut(AnswerBash(root, start, "", onlyName), "\n")
			_, readBack, _ := splitLine(start + inserted)
			// The conversion to runes replaces invalid UTF-8, as the quoting does.
			if offered && readBack != string([]rune(name)) {
				t.Errorf("%q is inserted as %s%s", name, openQuote, inserted)
			}
		}
	})
}
