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

// Script returns the completion script for a shell, if there is one.
func Script(shell string) (script []byte, found bool) {
	script, err := scripts.ReadFile("ingot." + shell)
	return script, err == nil
}

// Answer completes a line, which ends at the cursor, for zsh and fish. These shells filter and quote the choices by
// themselves. The answer's first line is its kind. Each other line is a word, with its description behind a tab.
func Answer(root *cli.Command, line string, jobs Jobs) string {
	finished, unfinished, _ := splitLine(line)
	kind, choices := parse(root, finished).complete(unfinished, jobs)

	answer := []string{string(kind)}
	for _, choice := range choices {
		answer = append(answer, strings.TrimSuffix(choice.word+"\t"+choice.description, "\t"))
	}
	return strings.Join(answer, "\n")
}

// AnswerBash completes a line, which ends at the cursor, for bash. The answer's first line is its kind. Each other
// line is a text that bash inserts as it is, in the place of tail. The tail is the end of the line that bash regards as
// the current word. After a colon, an equals sign or an open quote, it is less than the whole word.
func AnswerBash(root *cli.Command, line, tail string, jobs Jobs) string {
	finished, unfinished, openQuote := splitLine(line)
	_, beforeTail, _ := splitLine(strings.TrimSuffix(line, tail))
	kind, choices := parse(root, finished).complete(unfinished, jobs)

	// In a word such as "--flag=value", the choices stand only for the value.
	flagPrefix := ""
	if strings.HasPrefix(unfinished, "-") {
		flagPrefix = unfinished[:strings.IndexByte(unfinished, '=')+1]
	}

	answer := []string{string(kind)}
	for _, choice := range choices {
		word := flagPrefix + choice.word
		if strings.HasPrefix(word, unfinished) {
			answer = append(answer, quoteForBash(strings.TrimPrefix(word, beforeTail), openQuote))
		}
	}
	return strings.Join(answer, "\n")
}

// splitLine returns the words after the program's name, and the quote that is still open at the end, if any.
func splitLine(line string) (finished []string, unfinished, openQuote string) {
	// The sentinel ensures that there is a last word even after a space, and that a last backslash has something to
	// escape.
	const sentinel = "x"
	// The open quote is the one with which the line can be closed.
	for _, quote := range []string{"", `'`, `"`} {
		words, err := shlex.Split(line + sentinel + quote)
		if err != nil || len(words) < 2 {
			continue
		}
		last := len(words) - 1
		return slices.Clip(words[1:last]), strings.TrimSuffix(words[last], sentinel), quote
	}
	return nil, "", ""
}

// quoteForBash escapes each character of a text that is special to bash. Inside an open quote, it closes the quote
// before such a character, and opens it again afterwards.
func quoteForBash(text, openQuote string) string {
	var quoted strings.Builder
	for _, r := range text {
		if isSpecial(r, openQuote) {
			quoted.WriteString(openQuote + `\` + string(r) + openQuote)
		} else {
			quoted.WriteRune(r)
		}
	}
	return quoted.String()
}

// isSpecial reports whether bash may give a character a meaning, inside a quote or outside of any.
func isSpecial(r rune, openQuote string) bool {
	switch openQuote {
	case `'`:
		return r == '\''
	case `"`:
		return strings.ContainsRune("\"$`\\!", r)
	}
	isPlain := r > unicode.MaxASCII || unicode.IsLetter(r) || unicode.IsDigit(r)
	return !isPlain && !strings.ContainsRune("_.:-/=,+@%", r)
}
