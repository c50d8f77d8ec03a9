package completion

import (
	"embed"
	"slices"
	"strings"
	"unicode"

	"github.com/google/shlex"
	"github.com/urfave/cli/v3"
)

// Command is the hidden command that the scripts call.
const Command = "__complete"

//go:embed ingot.*
var scripts embed.FS

// Script returns a shell's script, if there is one.
func Script(shell string) (script []byte, found bool) {
	script, err := scripts.ReadFile("ingot." + shell)
	return script, err == nil
}

// Answer is for zsh and fish, which filter and quote by themselves. The line ends at the cursor.
// The answer's first line is its kind, and each other is a word, with its meaning behind a tab.
func Answer(root *cli.Command, line string, jobs Jobs) string {
	finished, unfinished, _ := split(line)
	kind, choices := read(root, finished).next(unfinished, jobs)
	lines := []string{string(kind)}
	for _, c := range choices {
		lines = append(lines, strings.TrimSuffix(c.word+"\t"+c.meaning, "\t"))
	}
	return strings.Join(lines, "\n")
}

// AnswerBash has what bash is to insert, as it is, in the place of the line's tail.
// That is less than a word after a colon, an equals sign or an open quote.
func AnswerBash(root *cli.Command, line, tail string, jobs Jobs) string {
	finished, unfinished, open := split(line)
	_, kept, _ := split(strings.TrimSuffix(line, tail))
	kind, choices := read(root, finished).next(unfinished, jobs)
	flag := ""
	if strings.HasPrefix(unfinished, "-") {
		flag = unfinished[:strings.IndexByte(unfinished, '=')+1]
	}
	lines := []string{string(kind)}
	for _, c := range choices {
		if word := flag + c.word; strings.HasPrefix(word, unfinished) {
			lines = append(lines, quote(strings.TrimPrefix(word, kept), open))
		}
	}
	return strings.Join(lines, "\n")
}

// split returns the words after the program's name, and the quote that is still open, if any.
func split(line string) (finished []string, unfinished, open string) {
	// The mark makes a word of nothing, and is what a last backslash escapes.
	const mark = "x"
	for _, open := range []string{"", `'`, `"`} {
		if all, err := shlex.Split(line + mark + open); err == nil && len(all) > 1 {
			return slices.Clip(all[1 : len(all)-1]), strings.TrimSuffix(all[len(all)-1], mark), open
		}
	}
	return nil, "", ""
}

// quote makes text plain for bash. Within an open quote, it leaves that for each special character.
func quote(text, open string) string {
	var quoted strings.Builder
	for _, r := range text {
		plain := r > unicode.MaxASCII ||
			unicode.IsLetter(r) || unicode.IsDigit(r) || strings.ContainsRune("_.:-/=,+@%", r)
		if plain || open == `'` && r != '\'' || open == `"` && !strings.ContainsRune("\"$`\\!", r) {
			quoted.WriteRune(r)
		} else {
			quoted.WriteString(open + `\` + string(r) + open)
		}
	}
	return quoted.String()
}
