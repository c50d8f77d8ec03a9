package pipeline

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"
)

const (
	// maxInstances bounds the instances of one matrix.
	maxInstances = 1000
	// maxCombinations bounds a matrix before `exclude` has thinned it out.
	maxCombinations = 20 * maxInstances
)

// matrixSchema is written out because a matrix has no table of keys: all but two of its keys are the user's variables.
var matrixSchema = &schema{
	Type:                 []string{"object"},
	AdditionalProperties: &additionalProperties{scalarListSchema},
	Properties: map[string]*schema{
		"exclude": anyOf(oneOrMore(scalarMapSchema), nullSchema),
		"include": anyOf(oneOrMore(scalarMapSchema), nullSchema),
	},
}

// matrixRow maps each variable of a matrix to its value in one instance.
type matrixRow map[string]string

// matches reports whether the row has all values of the pattern.
func (r matrixRow) matches(pattern matrixRow) bool {
	for variable, text := range pattern {
		if r[variable] != text {
			return false
		}
	}
	return true
}

// decodeMatrix returns a matrix's variables in order, and a row for each instance. Every row has every variable.
// After a mistake it returns one blank row, so that the rest of the job is still checked.
func (d *decoder) decodeMatrix(matrix *node) (variables []string, rows []matrixRow) {
	restore := d.restrict("matrix", loadPass)
	defer restore()
	failuresBefore := d.failures

	variables, rows = d.decodeCombinations(matrix)
	if exclude := matrix.get("exclude"); exclude != nil {
		for _, pattern := range d.decodeExcludedRows(exclude, variables) {
			if d.addWeight(matrix.pos, len(rows)/operationsPerWeight) {
				rows = slices.DeleteFunc(rows, func(row matrixRow) bool { return row.matches(pattern) })
			}
		}
	}
	if include := matrix.get("include"); include != nil {
		included, newVariables := d.decodeIncludedRows(include, variables)
		rows = append(rows, included...)
		variables = append(variables, newVariables...)
	}

	if len(rows) > maxInstances {
		d.failTooManyInstances(matrix)
	}
	if len(rows) == 0 && d.failures == failuresBefore {
		d.fail(matrix.pos, "this matrix has no instances", "")
	}
	if d.failures > failuresBefore || !d.addWeight(matrix.pos, len(rows)*len(variables)) {
		rows = []matrixRow{{}}
	}

	for _, row := range rows {
		for _, variable := range variables {
			if _, isSet := row[variable]; !isSet {
				row[variable] = ""
			}
		}
	}
	return variables, rows
}

// decodeCombinations reads the variables of a matrix, and returns a row for each combination of their values.
// After a mistake it returns no rows.
func (d *decoder) decodeCombinations(matrix *node) (variables []string, rows []matrixRow) {
	failuresBefore := d.failures
	var columns [][]string
	count := 1
	for _, pair := range d.decodePairs(matrix.without("include", "exclude"), "matrix") {
		name, _ := d.decodeVariableName(pair.key, "a matrix variable's name")
		var column []string
		for _, item := range pair.value.asList() {
			column = append(column, d.decodeMatrixValue(item))
		}
		if len(column) == 0 {
			d.fail(pair.value.pos, fmt.Sprintf("the matrix variable %s has no values", pair.key.text), "")
		}
		variables = append(variables, name)
		columns = append(columns, column)
		// The cap keeps the product from overflowing.
		count = min(count*len(column), maxCombinations+1)
	}
	if count > maxCombinations {
		d.failTooManyInstances(matrix)
	}

	if d.failures > failuresBefore || len(columns) == 0 {
		return variables, nil
	}
	if !d.addWeight(matrix.pos, count*len(columns)/operationsPerWeight) {
		return variables, nil
	}
	return variables, combine(variables, columns)
}

// combine returns a row for each choice of one value from each column. The last variable changes fastest.
func combine(variables []string, columns [][]string) []matrixRow {
	rows := []matrixRow{{}}
	for i, column := range columns {
		var extended []matrixRow
		for _, row := range rows {
			for j, text := range column {
				// The last value can take the row itself, which saves a copy.
				next := row
				if j < len(column)-1 {
					next = maps.Clone(row)
				}
				next[variables[i]] = text
				extended = append(extended, next)
			}
		}
		rows = extended
	}
	return rows
}

func (d *decoder) failTooManyInstances(matrix *node) {
	d.fail(matrix.pos, fmt.Sprintf("this matrix has more than %d instances", maxInstances),
		"use fewer values, or list the wanted rows under `include`")
}

func (d *decoder) decodeMatrixValue(value *node) string {
	text, ok := d.decodeText(value, "a matrix value")
	if !ok {
		// The value may depend on a parameter that only a run gives. Its text as typed keeps the rows apart.
		return value.text
	}
	if strings.ContainsFunc(text, unicode.IsControl) {
		const message = "a matrix value is part of a job's name, and cannot hold a line break or control character"
		d.fail(value.pos, message, "")
	}
	return text
}

// decodeExcludedRows reads a matrix's `exclude`, whose rows may name only the given variables.
func (d *decoder) decodeExcludedRows(exclude *node, variables []string) []matrixRow {
	known := setOf(variables)
	return d.decodeRows(exclude, "exclude", func(key *node, name string) {
		if !known[name] {
			d.failUnknownName(key, "variable of this matrix", name, variables)
		}
	})
}

// decodeIncludedRows reads a matrix's `include`. It also returns the variables that its rows add to the given ones.
func (d *decoder) decodeIncludedRows(include *node, variables []string) (rows []matrixRow, added []string) {
	known := setOf(variables)
	rows = d.decodeRows(include, "include", func(_ *node, name string) {
		if !known[name] {
			known[name] = true
			added = append(added, name)
		}
	})
	return rows, added
}

// decodeRows reads a list of rows, and calls visit for each variable of each row.
func (d *decoder) decodeRows(list *node, what string, visit func(key *node, name string)) []matrixRow {
	var rows []matrixRow
	for _, item := range list.asList() {
		row := matrixRow{}
		for _, pair := range d.decodePairs(item, "a row of "+what) {
			name, _ := d.decodeVariableName(pair.key, "a matrix variable's name")
			row[name] = ""
			if pair.value.kind != nullNode {
				row[name] = d.decodeMatrixValue(pair.value)
			}
			visit(pair.key, name)
		}
		rows = append(rows, row)
	}
	return rows
}

func setOf(names []string) map[string]bool {
	set := make(map[string]bool, len(names))
	for _, name := range names {
		set[name] = true
	}
	return set
}
