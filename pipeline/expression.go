package pipeline

import (
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"
)

const opener, closer = "${{", "}}"

// interpolate fills in a text's expressions. What they give is data, and is not read again.
func (d *decoder) interpolate(n *node) (string, bool) {
	var out strings.Builder
	complete := true
	for rest := n.text; ; {
		before, after, found := strings.Cut(rest, opener)
		out.WriteString(before)
		if !found {
			break
		}
		end := expressionEnd(after)
		if end < 0 {
			d.fail(n.pos, "this `${{` is never closed",
				"end it with `}}`; to keep the characters themselves, write ${{ '${{' }}")
			return "", false
		}
		result := d.evaluate(n, after[:end])
		complete = complete && !result.unknown
		rest = after[end+len(closer):]
		out.WriteString(result.text)
		if out.Len() > maxArgument {
			d.fail(n.pos, "with its expressions filled in, this value is longer than 100 KiB", "")
			return "", false
		}
	}
	if text := out.String(); !complete {
		return "", false
	} else if !utf8.ValidString(text) || strings.ContainsRune(text, 0) {
		d.fail(n.pos, "with its expressions filled in, this value is not UTF-8 text", "")
		return "", false
	}
	return out.String(), true
}

// expressionEnd finds the closer that is in no string or map of the expression.
func expressionEnd(text string) int {
	var quote byte
	for i, depth := 0, 0; i < len(text); i++ {
		switch c := text[i]; {
		case quote != 0 && c == '\\':
			i++
		case quote != 0:
			if c == quote {
				quote = 0
			}
		case c == '"' || c == '\'':
			quote = c
		case c == '{':
			depth++
		case depth == 0 && strings.HasPrefix(text[i:], closer):
			return i
		case c == '}' && depth > 0:
			depth--
		}
	}
	return -1
}

// evaluate checks an expression, and computes it if all that it reads is known.
// After a mistake, the result is unknown too.
func (d *decoder) evaluate(n *node, text string) value {
	broken := value{kind: -1, unknown: true}
	text = strings.TrimSpace(text)
	if d.full() {
		return broken
	}
	p := d.cel.parse(text)
	if p.err != nil {
		d.fail(n.pos, "invalid expression: "+p.err.Error(),
			"expressions are CEL, as in git.branch == \"main\" && !git.dirty")
		return broken
	}
	values := make([]value, len(p.names))
	failures := d.failures
	unknown := p.callsChanged && !d.mayRead(n, "changed()", readsRun)
	for i, name := range p.names {
		values[i] = d.lookup(n, name)
		unknown = unknown || values[i].unknown
	}
	if d.failures > failures {
		return broken
	}
	if p.isName {
		return values[0]
	}
	c := d.cel.compile(text, values)
	result := value{kind: c.gives, unknown: true}
	err := c.err
	if err == nil && !unknown {
		result, err = d.cel.run(c, values)
	}
	switch {
	case errors.Is(err, errCostly):
		d.fail(n.pos, err.Error(), "do such work in a step, and pass the result on as an output")
	case c.err != nil && strings.Contains(err.Error(), "overload"):
		d.fail(n.pos, "invalid expression: "+err.Error(),
			"values of matrix, vars and outputs are text; int(…) and string(…) convert")
	case c.err != nil:
		d.fail(n.pos, "invalid expression: "+err.Error(), "")
	case err != nil:
		d.fail(n.pos, "this expression fails: "+err.Error(), "")
	default:
		return result
	}
	return broken
}

// verdict is what a condition says.
type verdict int

const (
	undecided verdict = iota
	holds
	fails
)

// condition reads an `if`, which needs no `${{ }}` but may have them.
func (d *decoder) condition(n *node) verdict {
	text, ok := d.literal(n, "if")
	if !ok {
		return undecided
	}
	text = strings.TrimSpace(text)
	if inner, wrapped := strings.CutPrefix(text, opener); wrapped && expressionEnd(inner) == len(inner)-len(closer) {
		text = strings.TrimSuffix(inner, closer)
	} else if wrapped {
		d.fail(n.pos, "if takes one expression", "leave out `${{` and `}}`")
		return undecided
	}
	if _, isBool := parseBool(text); isBool {
		text = strings.ToLower(text)
	}
	switch result := d.evaluate(n, text); {
	case result.kind >= 0 && result.kind != booleanType:
		d.fail(n.pos, "if must be true or false, and this expression gives "+result.kind.String(),
			`compare it, as in git.tag != ""`)
		return undecided
	case result.unknown:
		return undecided
	case result.text == "true":
		return holds
	}
	return fails
}

func (t valueType) String() string {
	return [...]string{"text", "a number", "a number", "a boolean"}[t]
}

// blindIfSkipped keeps a job or step that is skipped from reading the run's
// values, which need not be valid for it.
func (d *decoder) blindIfSkipped(v verdict) (restore func()) {
	known := d.knows
	if v == fails {
		d.knows = readsPipeline
	}
	return func() { d.knows = known }
}

// reach is how late a value becomes known.
type reach int

const (
	// readsPipeline is params, matrix and args.
	readsPipeline reach = iota
	// readsRun is git, event, run, vars and changed().
	readsRun
	readsNeeds
)

// restrict limits what the expressions of a key may read, until restore is called.
func (d *decoder) restrict(key string, limit reach) (restore func()) {
	outerKey := d.restrictedKey
	outerLimit := d.limit
	if outerKey == "" || limit < outerLimit {
		d.restrictedKey = key
		d.limit = limit
	}
	return func() {
		d.restrictedKey = outerKey
		d.limit = outerLimit
	}
}

// mayRead reports whether values of that reach are known in this pass.
func (d *decoder) mayRead(n *node, name string, wanted reach) bool {
	d.outerReads++
	if d.restrictedKey != "" && wanted > d.limit {
		fix := "it is needed before any job runs"
		if d.limit == readsPipeline {
			fix = "it shapes the pipeline, so it can read only params, matrix and args"
		}
		d.fail(n.pos, fmt.Sprintf("%s cannot depend on %s", d.restrictedKey, name), fix)
		return false
	}
	d.awaits = max(d.awaits, wanted)
	return d.knows >= wanted
}
