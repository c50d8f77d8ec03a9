package pipeline

import (
	"fmt"
	"regexp"
	"slices"
)

// maxArgumentSize keeps a script or a variable under Linux's limit for one argument of a program.
const maxArgumentSize = 100 << 10

var (
	variableNamePattern = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)
	// shellVariablePattern finds $NAME and ${NAME}.
	shellVariablePattern = regexp.MustCompile(`\$\{?[A-Za-z_][A-Za-z0-9_]*\}?`)
)

func (d *decoder) decodeVariableName(value *node, what string) (string, bool) {
	name, ok := d.decodeLiteral(value, what)
	if ok && !variableNamePattern.MatchString(name) {
		d.fail(value.pos, fmt.Sprintf("%q cannot be %s", name, what),
			"use letters, digits and _, and do not start with a digit")
		return "", false
	}
	return name, ok
}

// decodeVariables reads the mapping of names to values under a key such as env. A null gives a Variable that is Unset.
func (d *decoder) decodeVariables(mapping *node, key string) []Variable {
	var variables []Variable
	for _, pair := range d.decodePairs(mapping, key) {
		name, ok := d.decodeVariableName(pair.key, "a variable's name")
		if !ok {
			continue
		}
		if pair.value.kind == nullNode {
			variables = append(variables, Variable{Name: name, Unset: true})
			continue
		}

		text, _ := d.decodeText(pair.value, "the value of "+name)
		if len(text) > maxArgumentSize {
			d.fail(pair.value.pos, "the value of "+name+" is longer than 100 KiB", "move it into a file")
		}
		if key == "env" {
			d.warnOfShellVariable(name, pair.value)
		}
		variables = append(variables, Variable{Name: name, Value: text})
	}
	return variables
}

// warnOfShellVariable warns of a $NAME in a variable's value, which its author probably expects to be expanded.
func (d *decoder) warnOfShellVariable(name string, value *node) {
	found := shellVariablePattern.FindString(value.text)
	if found != "" {
		d.warn(value.pos, found+" is not expanded: values in env are literal",
			fmt.Sprintf("to expand it, set the variable in the script: export %s=\"…%s…\"", name, found))
	}
}

// withoutUnset drops the variables that a null has removed, for a list that does not apply on top of another.
func withoutUnset(variables []Variable) []Variable {
	return slices.DeleteFunc(variables, func(variable Variable) bool { return variable.Unset })
}
