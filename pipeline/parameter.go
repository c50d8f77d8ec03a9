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
	Type        string `json:"type"`
	Description string `json:"description,omitempty"`
	// Values holds the only values that are allowed. If it is empty, any value of the type is.
	Values []string `json:"values,omitempty"`
	// Default is nil if a run that reads the parameter has to give a value.
	Default *string `json:"default,omitempty"`
}

// Declared returns the pipeline's parameters, in the file's order.
func (p *Plan) Declared() []Parameter {
	params := slices.SortedFunc(maps.Values(p.definition.params), func(a, b *parameter) int {
		return cmp.Or(a.pos.Line-b.pos.Line, a.pos.Column-b.pos.Column)
	})

	var declared []Parameter
	for _, param := range params {
		described := Parameter{
			Name:        param.name,
			Type:        cmp.Or(param.typeName, "string"),
			Description: param.description,
			Values:      slices.Clone(param.allowed),
		}
		if param.defaultValue != nil {
			described.Default = new(param.defaultValue.text)
		}
		declared = append(declared, described)
	}
	return declared
}

// Parameters returns the value of each parameter that is given or has a default.
func (p *Plan) Parameters() map[string]string {
	values := map[string]string{}
	for name, value := range p.definition.paramValues {
		values[name] = value.text
	}
	return values
}

// parameter is an entry of `params`, which declares an input of a run or of a template.
type parameter struct {
	name string
	pos  Position
	// typeName is string, number or boolean. An empty one means string.
	typeName string
	// defaultValue is nil if there is no default. A template's default may hold expressions.
	defaultValue *node
	allowed      []string
	description  string
}

var parameterTypes = []string{"string", "number", "boolean"}

// parameterKeys lists the keys of an entry of `params`.
var parameterKeys = keyTable[parameter]{what: "a parameter", keys: []keyEntry[parameter]{
	{
		name:   "type",
		schema: enumOf(parameterTypes...),
		doc:    "Default: string.",
		decode: func(d *decoder, value *node, param *parameter) {
			param.typeName = d.decodeChoice(value, "type", parameterTypes...)
		},
	},
	{
		name:   "default",
		schema: scalarSchema,
		doc:    "Without one, a value must be given.",
		decode: func(d *decoder, value *node, param *parameter) {
			if _, ok := d.decodeLiteral(value, "default"); ok {
				param.defaultValue = value
			}
		},
	},
	{
		name:   "values",
		schema: scalarListSchema,
		doc:    "The only values that are allowed.",
		decode: func(d *decoder, value *node, param *parameter) {
			for _, item := range value.asList() {
				text, _ := d.decodeLiteral(item, "an allowed value")
				param.allowed = append(param.allowed, text)
			}
		},
	},
	{
		name:   "description",
		schema: scalarSchema,
		doc:    "What it is for.",
		decode: func(d *decoder, value *node, param *parameter) {
			param.description, _ = d.decodeLiteral(value, "description")
		},
	},
}}

func (p *parameter) hasLiteralDefault() bool {
	return p.defaultValue != nil && !hasExpression(p.defaultValue.text)
}

// valueType returns the type that expressions see if the parameter is given a text, which may be empty. A number is an
// integer unless that text, the default or one of the allowed values is not.
func (p *parameter) valueType(given string) valueType {
	if p.typeName == "boolean" {
		return booleanType
	}
	if p.typeName != "number" {
		return textType
	}

	numbers := slices.Concat(p.allowed, []string{given})
	if p.hasLiteralDefault() {
		numbers = append(numbers, p.defaultValue.text)
	}
	for _, number := range numbers {
		_, err := strconv.ParseInt(number, 10, 64)
		if err != nil && number != "" {
			return fractionType
		}
	}
	return integerType
}

// unknownValue returns what expressions see of a parameter whose value is wrong or not known yet.
func (p *parameter) unknownValue() exprValue {
	return exprValue{kind: p.valueType(""), unknown: true}
}

// decodeParameters reads the `params` of the pipeline or of a template. The mapping is nil if there is no such key.
func (d *decoder) decodeParameters(mapping *node) map[string]*parameter {
	params := map[string]*parameter{}
	if mapping == nil {
		return params
	}

	for _, pair := range d.decodePairs(mapping, "params") {
		param := &parameter{name: d.decodeName(pair.key, "a parameter's name"), pos: pair.key.pos}
		switch pair.value.kind {
		case nullNode:
		case textNode:
			fix := fmt.Sprintf("write {default: %s}", shorten(pair.value.text))
			d.failType(pair.value, "a parameter", "a mapping", fix)
		default:
			parameterKeys.decode(d, pair.value, param)
		}
		// The default is checked even if a given value replaces it.
		if param.hasLiteralDefault() {
			d.parameterValue(param, param.defaultValue.text, param.defaultValue.pos)
		}
		params[param.name] = param
	}
	return params
}

// parameterValue checks a text that is given for a parameter at pos, and returns it as a value for expressions.
func (d *decoder) parameterValue(param *parameter, text string, pos Position) exprValue {
	_, isBool := parseBool(text)
	switch {
	case param.typeName == "boolean" && !isBool:
		d.fail(pos, fmt.Sprintf("%s must be true or false, not %q", param.name, text), "")
		return param.unknownValue()
	case param.typeName == "number" && !isFiniteNumber(text):
		d.fail(pos, fmt.Sprintf("%s must be a number, not %q", param.name, text), "")
		return param.unknownValue()
	case len(param.allowed) > 0 && !slices.Contains(param.allowed, text):
		d.fail(pos, fmt.Sprintf("%s cannot be %q", param.name, text), "choose from "+strings.Join(param.allowed, ", "))
		return param.unknownValue()
	}

	if param.typeName == "boolean" {
		text = strings.ToLower(text)
	}
	return exprValue{kind: param.valueType(text), text: text}
}

func isFiniteNumber(text string) bool {
	number, err := strconv.ParseFloat(text, 64)
	return err == nil && !math.IsNaN(number) && !math.IsInf(number, 0)
}

// setParameters reads the top-level `params`, and gives each parameter the given value or its default.
func (d *decoder) setParameters(root *node, given map[string]string) {
	declarations := root.get("params")
	d.params = d.decodeParameters(declarations)

	// A value from the caller has no position in the file, so its problem is reported at the nearest position.
	pos := root.pos
	if declarations != nil {
		pos = declarations.pos
	}
	for _, name := range slices.Sorted(maps.Keys(given)) {
		if d.params[name] == nil {
			d.fail(pos, fmt.Sprintf("a value is given for %q, which is no parameter of this pipeline", name),
				suggest(name, slices.Sorted(maps.Keys(d.params))))
		}
	}

	d.paramValues = map[string]exprValue{}
	for name, param := range d.params {
		text, isGiven := given[name]
		switch {
		case isGiven:
			d.paramValues[name] = d.parameterValue(param, text, param.pos)
		case param.hasLiteralDefault():
			d.paramValues[name] = d.parameterValue(param, param.defaultValue.text, param.defaultValue.pos)
		case param.defaultValue != nil:
			d.fail(param.defaultValue.pos, "the default of a pipeline's parameter cannot hold an expression", "")
		}
	}
}

func (d *decoder) failMissingParameter(param *parameter) {
	d.fail(param.pos, fmt.Sprintf("the parameter %s has no default, and was not given", param.name),
		fmt.Sprintf("pass -p %s=VALUE", param.name))
}
