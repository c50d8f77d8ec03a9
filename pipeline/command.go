package pipeline

import (
	"strings"

	"github.com/google/shlex"
)

// decodeCommand reads a program and its arguments, from a list or from text with a shell's quoting. Text is split
// before its expressions are filled in, so that an expression's value never becomes several words.
func (d *decoder) decodeCommand(value *node, what string) []string {
	items := value.items
	if value.kind != listNode {
		if _, ok := d.decodeLiteral(value, what); !ok {
			return nil
		}
		items = splitWords(value)
	}
	if len(items) == 0 {
		d.fail(value.pos, what+" is not a command",
			"write a program and its options, such as `bash -eu`, and close each quote")
	}

	words := make([]string, len(items))
	for i, item := range items {
		words[i], _ = d.decodeText(item, "a word of "+what)
	}
	return words
}

// expressionPlaceholder stands in for an expression while a command is split. No value of a pipeline holds a NUL.
const expressionPlaceholder = "\x00"

// splitWords splits a node's text as a shell would, but keeps each expression whole. It returns nil if a quote is
// not closed.
func splitWords(command *node) []*node {
	text, expressions := extractExpressions(command.text)
	words, err := shlex.Split(text)
	if err != nil {
		return nil
	}

	nodes := make([]*node, len(words))
	for i, word := range words {
		for strings.Contains(word, expressionPlaceholder) {
			word = strings.Replace(word, expressionPlaceholder, expressions[0], 1)
			expressions = expressions[1:]
		}
		nodes[i] = &node{kind: textNode, pos: command.pos, args: command.args, text: word}
	}
	return nodes
}

// extractExpressions replaces each complete `${{ }}` with expressionPlaceholder, and returns them in order.
func extractExpressions(text string) (replaced string, expressions []string) {
	var out strings.Builder
	for {
		before, after, found := strings.Cut(text, expressionOpen)
		end := expressionEnd(after)
		if !found || end < 0 {
			out.WriteString(text)
			return out.String(), expressions
		}
		out.WriteString(before + expressionPlaceholder)
		expressions = append(expressions, expressionOpen+after[:end]+expressionClose)
		text = after[end+len(expressionClose):]
	}
}
