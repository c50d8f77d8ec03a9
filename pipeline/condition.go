package pipeline

import "strings"

// conditionResult is the value of an `if`.
type conditionResult int

const (
	// conditionUnknown means that only a later pass can evaluate the condition, or that the condition has a mistake.
	conditionUnknown conditionResult = iota
	conditionTrue
	conditionFalse
)

// decodeCondition evaluates an `if`. In a run that is Unconditional, every condition is true.
func (d *decoder) decodeCondition(value *node) conditionResult {
	if d.run != nil && d.run.Unconditional {
		return conditionTrue
	}
	expression, ok := d.conditionExpression(value)
	if !ok {
		return conditionUnknown
	}

	result := d.evaluate(value, expression)
	switch {
	case result.kind != invalidType && result.kind != booleanType:
		d.fail(value.pos, "if must be true or false, and this expression gives "+result.kind.String(),
			`compare it, as in git.tag != ""`)
		return conditionUnknown
	case result.unknown:
		return conditionUnknown
	case result.text == "true":
		return conditionTrue
	default:
		return conditionFalse
	}
}

// conditionExpression returns the expression of an `if`, which needs no `${{ }}` around it but may have them.
func (d *decoder) conditionExpression(value *node) (string, bool) {
	text, ok := d.decodeLiteral(value, "if")
	if !ok {
		return "", false
	}

	text, isWrapped := strings.CutPrefix(strings.TrimSpace(text), expressionOpen)
	if isWrapped {
		if expressionEnd(text) != len(text)-len(expressionClose) {
			d.fail(value.pos, "if takes one expression", "leave out `${{` and `}}`")
			return "", false
		}
		text = strings.TrimSuffix(text, expressionClose)
	}
	// YAML allows True and FALSE, but CEL does not.
	if _, isBool := parseBool(text); isBool {
		text = strings.ToLower(text)
	}
	return text, true
}
