package pipeline

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
)

// Parameter describes an input of a run.
type Parameter struct {
	Name string `json:"name"`
	// Type is string, number or boolean.
	Type        string   `json:"type"`
	Description string   `json:"description,omitempty"`
	Values      []string `json:"values,omitempty"`
	// Default is nil where a run that reads it has to give it.
	Default *string `json:"default,omitempty"`
}

// Declared returns the pipeline's parameters, in the file's order.
func (p *Plan) Declared() (declared []Parameter) {
	for _, param := range slices.SortedFunc(maps.Values(p.program.params), func(a, b *parameter) int {
		return cmp.Or(cmp.Compare(a.pos.Line, b.pos.Line), cmp.Compare(a.pos.Column, b.pos.Column))
	}) {
		described := Parameter{
			Name:        param.name,
			Type:        cmp.Or(param.typeName, "string"),
			Description: param.about,
			Values:      slices.Clone(param.values),
		}
		if param.preset != nil {
			described.Default = new(param.preset.text)
		}
		declared = append(declared, described)
	}
	return declared
}

// parameter is an input of a run or of a template.
type parameter struct {
	name     string
	pos      Position
	typeName string
	// preset is the default, or nil.
	preset *node
	values []string
	about  string
}

var parameterShape = shape[parameter]{name: "a parameter", fields: []field[parameter]{
	{"type", oneOf("string", "number", "boolean"), "Default: string.", func(d *decoder, n *node, p *parameter) {
		p.typeName = d.choice(n, "type", "string", "number", "boolean")
	}},
	{"default", scalar, "Without one, a value must be given.", func(d *decoder, n *node, p *parameter) {
		if _, ok := d.literal(n, "default"); ok {
			p.preset = n
		}
	}},
	{"values", texts, "The only values that are allowed.", func(d *decoder, n *node, p *parameter) {
		for _, item := range list(n) {
			text, _ := d.literal(item, "an allowed value")
			p.values = append(p.values, text)
		}
	}},
	{
		"description", scalar, "What it is for.",
		func(d *decoder, n *node, p *parameter) { p.about, _ = d.literal(n, "description") },
	},
}}

func (d *decoder) parameters(n *node) map[string]*parameter {
	parameters := map[string]*parameter{}
	if n == nil {
		return parameters
	}
	for _, p := range d.pairs(n, "params") {
		declared := &parameter{name: d.name(p.key, "a parameter's name"), pos: p.key.pos}
		if p.value.kind == textNode {
			d.wrongType(p.value, "a parameter", "a mapping", fmt.Sprintf("write {default: %s}", label(p.value.text)))
		} else if p.value.kind != nullNode {
			parameterShape.decode(d, p.value, declared)
		}
		if preset := declared.preset; preset != nil && !strings.Contains(preset.text, opener) {
			d.convert(declared, preset.text, preset.pos)
		}
		parameters[declared.name] = declared
	}
	return parameters
}

// kind is the type that expressions see. A number is an integer unless one of
// the parameter's spellings has a fraction.
func (p *parameter) kind(given string) valueType {
	switch p.typeName {
	case "boolean":
		return booleanType
	case "number":
		spellings := slices.Concat(p.values, []string{given})
		if p.preset != nil && !strings.Contains(p.preset.text, opener) {
			spellings = append(spellings, p.preset.text)
		}
		if slices.ContainsFunc(spellings, func(text string) bool {
			_, err := strconv.ParseInt(text, 10, 64)
			return err != nil && text != ""
		}) {
			return fractionType
		}
		return integerType
	}
	return textType
}

// convert checks a value that is given for a parameter.
func (d *decoder) convert(p *parameter, text string, pos Position) value {
	v := value{kind: p.kind(text), text: text}
	number, err := strconv.ParseFloat(text, 64)
	_, isBool := parseBool(text)
	switch {
	case v.kind == booleanType && !isBool:
		d.fail(pos, fmt.Sprintf("%s must be true or false, not %q", p.name, text), "")
	case p.typeName == "number" && (err != nil || math.IsNaN(number) || math.IsInf(number, 0)):
		d.fail(pos, fmt.Sprintf("%s must be a number, not %q", p.name, text), "")
	case len(p.values) > 0 && !slices.Contains(p.values, text):
		d.fail(pos, fmt.Sprintf("%s cannot be %q", p.name, text), "choose from "+strings.Join(p.values, ", "))
	case v.kind == booleanType:
		v.text = strings.ToLower(text)
		return v
	default:
		return v
	}
	return value{kind: p.kind(""), unknown: true}
}

// setParameters gives each of the pipeline's parameters its value.
func (d *decoder) setParameters(n *node, given map[string]string, start Position) {
	d.params = d.parameters(n)
	d.paramValues = map[string]value{}
	if n != nil {
		start = n.pos
	}
	for _, name := range slices.Sorted(maps.Keys(given)) {
		if d.params[name] == nil {
			d.fail(start, fmt.Sprintf("a value is given for %q, which is no parameter of this pipeline", name),
				suggest(name, slices.Sorted(maps.Keys(d.params))))
		}
	}
	for name, p := range d.params {
		switch text, isGiven := given[name]; {
		case isGiven:
			d.paramValues[name] = d.convert(p, text, p.pos)
		case p.preset != nil && strings.Contains(p.preset.text, opener):
			d.fail(p.preset.pos, "the default of a pipeline's parameter cannot hold an expression", "")
		case p.preset != nil:
			d.paramValues[name] = d.convert(p, p.preset.text, p.preset.pos)
		}
	}
}

func (d *decoder) lookupParameter(n *node, name string) value {
	d.outerReads++
	p := d.params[name]
	if p == nil {
		d.noSuch(n, "parameter of this pipeline", name, slices.Sorted(maps.Keys(d.params)))
		return value{unknown: true}
	}
	v, isSet := d.paramValues[name]
	if isSet {
		return v
	}
	// Only a run that comes to read it has to give it.
	d.awaits = max(d.awaits, readsRun)
	if d.knows >= readsRun {
		d.missingParameter(p)
	} else if d.restrictedKey != "" && d.limit == readsPipeline {
		d.shapedBy = append(d.shapedBy, p)
	}
	return value{kind: p.kind(""), unknown: true}
}

func (d *decoder) missingParameter(p *parameter) {
	d.fail(p.pos, fmt.Sprintf("the parameter %s has no default, and was not given", p.name),
		fmt.Sprintf("pass -p %s=VALUE", p.name))
}

// argument is what one use of a template gives for one of its parameters. It
// is evaluated where it is read, as it may depend on the job's instance.
type argument struct {
	parameter *parameter
	// given is nil where the template is checked on its own.
	given *node
}

func (d *decoder) lookupArgument(n *node, name string) value {
	arg, found := n.args[name]
	switch {
	case n.args == nil:
		d.fail(n.pos, "args can be read only inside a template", "a pipeline's own parameters are params.NAME")
	case !found:
		d.noSuch(n, "parameter of this template", name, slices.Sorted(maps.Keys(n.args)))
	default:
		return d.argumentValue(arg)
	}
	return value{unknown: true}
}

func (d *decoder) argumentValue(arg argument) value {
	// Arguments that each read several others would take exponential time.
	if arg.given != nil && d.spend(arg.given.pos, 1+len(arg.given.text)/textPerWeight) {
		if text, ok := d.text(arg.given, "the argument "+arg.parameter.name); ok {
			return d.convert(arg.parameter, text, arg.given.pos)
		}
	}
	return value{kind: arg.parameter.kind(""), unknown: true}
}
