package pipeline

import (
	"errors"
	"strings"
	"unicode/utf8"
)

// These delimit an expression in a value.
const (
	expressionOpen  = "${{"
	expressionClose = "}}"
)

// valueType is the type of a value that an expression reads or gives.
type valueType int

const (
	textType valueType = iota
	integerType
	fractionType
	booleanType

	// invalidType is the type of an expression that has a mistake.
	invalidType valueType = -1
)

// String names a valid type in a message.
func (t valueType) String() string {
	switch t {
	case integerType, fractionType:
		return "a number"
	case booleanType:
		return "a boolean"
	default:
		return "text"
	}
}

// exprValue is a value that an expression reads or gives.
type exprValue struct {
	kind valueType
	// text is the value as it was typed, so that the number 1.20 is written out as 1.20.
	text string
	// unknown is true if only a later pass knows the value, or if a mistake has kept it from being known.
	unknown bool
}

var invalidValue = exprValue{kind: invalidType, unknown: true}

// exprName is a name in an expression, split into its parts, such as [needs build status].
type exprName []string

func (n exprName) String() string { return strings.Join(n, ".") }

func hasExpression(text string) bool {
	return strings.Contains(text, expressionOpen)
}

// interpolate returns a node's text with its expressions filled in. What an expression gives is data, and is not
// searched for further expressions. The boolean is false if a value is unknown, or after a mistake.
func (d *decoder) interpolate(value *node) (string, bool) {
	var out strings.Builder
	allKnown := true
	rest := value.text
	for {
		before, after, found := strings.Cut(rest, expressionOpen)
		out.WriteString(before)
		if !found {
			break
		}
		end := expressionEnd(after)
		if end < 0 {
			d.fail(value.pos, "this `${{` is never closed",
				"end it with `}}`; to keep the characters themselves, write ${{ '${{' }}")
			return "", false
		}
		rest = after[end+len(expressionClose):]

		// The loop goes on after an unknown value, so that the remaining expressions are checked.
		result := d.evaluate(value, after[:end])
		if result.unknown {
			allKnown = false
		}
		out.WriteString(result.text)
		if out.Len() > maxArgumentSize {
			d.fail(value.pos, "with its expressions filled in, this value is longer than 100 KiB", "")
			return "", false
		}
	}
	if !allKnown {
		return "", false
	}

	text := out.String()
	if !utf8.ValidString(text) || strings.ContainsRune(text, 0) {
		d.fail(value.pos, "with its expressions filled in, this value is not UTF-8 text", "")
		return "", false
	}
	return text, true
}

// expressionEnd returns the index of the `}}` that closes the expression with which text starts, or -1. It skips the
// braces in the expression's strings and maps.
func expressionEnd(text string) int {
	// quote is the character that has opened the current string, or 0 outside a string.
	var quote byte
	depth := 0
	for i := 0; i < len(text); i++ {
		char := text[i]
		switch {
		case quote != 0 && char == '\\':
			i++
		case quote != 0:
			if char == quote {
				quote = 0
			}
		case char == '"' || char == '\'':
			quote = char
		case char == '{':
			depth++
		case depth == 0 && strings.HasPrefix(text[i:], expressionClose):
			return i
		case char == '}' && depth > 0:
			depth--
		}
	}
	return -1
}

// evaluate checks an expression in the node at, and computes it if all values that it reads are known. Otherwise the
// result has only a type. After a mistake the result is invalidValue.
func (d *decoder) evaluate(at *node, expression string) exprValue {
	if d.tooManyErrors() {
		return invalidValue
	}
	expression = strings.TrimSpace(expression)
	parsed := d.evaluator.parse(expression)
	if parsed.err != nil {
		d.fail(at.pos, "invalid expression: "+parsed.err.Error(),
			"expressions are CEL, as in git.branch == \"main\" && !git.dirty")
		return invalidValue
	}

	failuresBefore := d.failures
	values, allKnown := d.lookupAll(at, parsed)
	if d.failures > failuresBefore {
		return invalidValue
	}
	if parsed.isName {
		// Without CEL, the value keeps the spelling that was typed.
		return values[0]
	}

	compiled := d.evaluator.compile(expression, values)
	if compiled.err != nil {
		d.failExpression(at, "invalid expression: ", compiled.err)
		return invalidValue
	}
	if !allKnown {
		return exprValue{kind: compiled.resultType, unknown: true}
	}
	result, err := d.evaluator.run(compiled, values)
	if err != nil {
		d.failExpression(at, "this expression fails: ", err)
		return invalidValue
	}
	return result
}

// lookupAll returns the value of each name in an expression, in order.
func (d *decoder) lookupAll(at *node, parsed *parsedExpression) (values []exprValue, allKnown bool) {
	allKnown = true
	if parsed.callsChanged {
		allKnown = d.canRead(at, "changed()", bindPass)
	}
	values = make([]exprValue, len(parsed.names))
	for i, name := range parsed.names {
		values[i] = d.lookup(at, name)
		if values[i].unknown {
			allKnown = false
		}
	}
	return values, allKnown
}

// failExpression reports an error of the evaluator, with advice where there is some.
func (d *decoder) failExpression(at *node, prefix string, err error) {
	if errors.Is(err, errTooCostly) {
		d.fail(at.pos, err.Error(), "do such work in a step, and pass the result on as an output")
		return
	}
	fix := ""
	issue, isIssue := errors.AsType[*celIssue](err)
	if isIssue && issue.isTypeMismatch {
		fix = "values of matrix, vars and outputs are text; int(…) and string(…) convert"
	}
	d.fail(at.pos, prefix+err.Error(), fix)
}
