package pipeline

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"
)

const (
	maxInstances = 1000
	// maxRows bounds a matrix before `exclude` has thinned it out.
	maxRows = 20 * maxInstances
	// maxInstanceName leaves a name short enough for a folder, with each / escaped.
	maxInstanceName = 200
)

var matrixSchema = &schema{
	Type:   []string{"object"},
	Others: &others{texts},
	Properties: map[string]*schema{
		"exclude": either(oneOrMore(textByName), null),
		"include": either(oneOrMore(textByName), null),
	},
}

// row is the values of one instance.
type row map[string]string

// matrixRows returns the variables in order, and a row for each instance.
func (d *decoder) matrixRows(n *node) (variables []string, rows []row) {
	defer d.restrict("matrix", readsPipeline)()
	failures := d.failures
	var columns [][]string
	count := 1
	for _, p := range d.pairs(n.without("include", "exclude"), "matrix") {
		name, _ := d.variableName(p.key, "a matrix variable's name")
		var column []string
		for _, item := range list(p.value) {
			column = append(column, d.matrixValue(item))
		}
		if len(column) == 0 {
			d.fail(p.value.pos, fmt.Sprintf("the matrix variable %s has no values", p.key.text), "")
		}
		variables = append(variables, name)
		columns = append(columns, column)
		count = min(count*len(column), maxRows+1)
	}
	if count > maxRows {
		d.tooManyInstances(n)
	}
	if d.failures == failures && len(columns) > 0 && d.spend(n.pos, count*len(columns)/textPerWeight) {
		rows = product(variables, columns)
	}

	for _, unwanted := range d.listedRows(n.get("exclude"), "exclude", &variables, false) {
		if d.spend(n.pos, len(rows)/textPerWeight) {
			rows = slices.DeleteFunc(rows, func(r row) bool { return r.has(unwanted) })
		}
	}
	rows = append(rows, d.listedRows(n.get("include"), "include", &variables, true)...)
	if len(rows) > maxInstances {
		d.tooManyInstances(n)
	} else if len(rows) == 0 && d.failures == failures {
		d.fail(n.pos, "this matrix has no instances", "")
	}
	// One blank instance lets the rest of the job be checked.
	if d.failures > failures || len(rows) == 0 || !d.spend(n.pos, len(rows)*len(variables)) {
		rows = []row{{}}
	}
	for _, r := range rows {
		for _, variable := range variables {
			r[variable] += ""
		}
	}
	return variables, rows
}

func (d *decoder) tooManyInstances(n *node) {
	d.fail(n.pos, fmt.Sprintf("this matrix has more than %d instances", maxInstances),
		"use fewer values, or list the wanted rows under `include`")
}

func (d *decoder) matrixValue(n *node) string {
	text, ok := d.text(n, "a matrix value")
	if !ok {
		// It depends on a parameter that only a run gives.
		return n.text
	}
	if strings.ContainsFunc(text, unicode.IsControl) {
		d.fail(n.pos, "a matrix value is part of a job's name, and cannot hold a line break or control character", "")
	}
	return text
}

func product(variables []string, columns [][]string) []row {
	rows := []row{{}}
	for i, column := range columns {
		var longer []row
		for _, r := range rows {
			for j, text := range column {
				next := r
				if j < len(column)-1 {
					next = maps.Clone(r)
				}
				next[variables[i]] = text
				longer = append(longer, next)
			}
		}
		rows = longer
	}
	return rows
}

func (r row) has(part row) bool {
	for variable, text := range part {
		if r[variable] != text {
			return false
		}
	}
	return true
}

// listedRows reads `include`, whose rows may bring new variables, or `exclude`.
func (d *decoder) listedRows(n *node, what string, variables *[]string, mayAdd bool) []row {
	if n == nil {
		return nil
	}
	known := map[string]bool{}
	for _, variable := range *variables {
		known[variable] = true
	}
	var rows []row
	for _, item := range list(n) {
		r := row{}
		for _, p := range d.pairs(item, "a row of "+what) {
			name, _ := d.variableName(p.key, "a matrix variable's name")
			r[name] = ""
			if p.value.kind != nullNode {
				r[name] = d.matrixValue(p.value)
			}
			if !known[name] && mayAdd {
				known[name] = true
				*variables = append(*variables, name)
			} else if !known[name] {
				d.noSuch(p.key, "variable of this matrix", name, *variables)
			}
		}
		rows = append(rows, r)
	}
	return rows
}

// instanceName leaves out the values that are empty.
func instanceName(group string, variables []string, r row) string {
	var values []string
	for _, variable := range variables {
		if r[variable] != "" {
			values = append(values, r[variable])
		}
	}
	return group + "[" + strings.Join(values, ",") + "]"
}
