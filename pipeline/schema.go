package pipeline

import "encoding/json"

// Schema returns the JSON Schema of a pipeline file, for editors. The schema knows the keys and the kinds of their
// values. Only Load checks what the values mean.
func Schema() []byte {
	// A template is a job with one more key.
	template := jobKeys.jsonSchema()
	template.Properties["params"] = anyOf(mapOf(schemaRef("parameter")), nullSchema)
	template.Properties["params"].Description = "The template's arguments, which its values read as args.NAME."

	root := topLevelKeys.jsonSchema()
	root.Dialect = "http://json-schema.org/draft-07/schema#"
	root.Title = "Ingot pipeline"
	// Each table of keys is listed here, under the name by which schemaRef refers to it.
	root.Definitions = map[string]*schema{
		"job":         jobKeys.jsonSchema(),
		"template":    template,
		"step":        stepKeys.jsonSchema(),
		"parameter":   parameterKeys.jsonSchema(),
		"need":        needKeys.jsonSchema(),
		"secret":      secretKeys.jsonSchema(),
		"cache":       cacheKeys.jsonSchema(),
		"reports":     reportKeys.jsonSchema(),
		"service":     serviceKeys.jsonSchema(),
		"resources":   resourceKeys.jsonSchema(),
		"build":       buildKeys.jsonSchema(),
		"push":        pushKeys.jsonSchema(),
		"built-image": builtImageKeys.jsonSchema(),
		"git-include": gitIncludeKeys.jsonSchema(),
		"triggers":    eventKeys.jsonSchema(),
		"trigger":     triggerKeys.jsonSchema(),
		"schedule":    scheduleKeys.jsonSchema(),
	}

	data, err := json.MarshalIndent(root, "", "  ")
	if err != nil {
		panic(err) // A schema holds only text and other schemas.
	}
	return append(data, '\n')
}

// jsonSchema returns the schema of the table's mapping. Any key may be null, which removes an inherited value.
func (t *keyTable[T]) jsonSchema() *schema {
	object := &schema{
		Type:                 []string{"object"},
		Properties:           map[string]*schema{},
		AdditionalProperties: &additionalProperties{},
	}
	for _, entry := range t.keys {
		property := anyOf(entry.schema, nullSchema)
		property.Description = entry.doc
		object.Properties[entry.name] = property
	}
	if t.allowsExtensions {
		object.PatternProperties = map[string]*schema{"^x-": {}}
	}
	return object
}

// schema is a JSON Schema, with only the keywords that Ingot uses.
type schema struct {
	Dialect              string                `json:"$schema,omitempty"`
	Ref                  string                `json:"$ref,omitempty"`
	Title                string                `json:"title,omitempty"`
	Description          string                `json:"description,omitempty"`
	Type                 []string              `json:"type,omitempty"`
	Enum                 []string              `json:"enum,omitempty"`
	Pattern              string                `json:"pattern,omitempty"`
	AnyOf                []*schema             `json:"anyOf,omitempty"`
	Items                *schema               `json:"items,omitempty"`
	Properties           map[string]*schema    `json:"properties,omitempty"`
	PatternProperties    map[string]*schema    `json:"patternProperties,omitempty"`
	AdditionalProperties *additionalProperties `json:"additionalProperties,omitempty"`
	Definitions          map[string]*schema    `json:"definitions,omitempty"`
}

// additionalProperties describes the values of the keys that a schema does not list. With a nil schema, it forbids
// such keys.
type additionalProperties struct{ *schema }

func (p additionalProperties) MarshalJSON() ([]byte, error) {
	if p.schema == nil {
		return []byte("false"), nil
	}
	return json.Marshal(p.schema)
}

var (
	// scalarSchema allows numbers and booleans too, because Ingot reads them as the text that was typed.
	scalarSchema     = &schema{Type: []string{"string", "number", "boolean"}}
	scalarListSchema = oneOrMore(scalarSchema)
	scalarMapSchema  = mapOf(scalarSchema)
	nullSchema       = &schema{Type: []string{"null"}}
	expressionSchema = &schema{Type: []string{"string"}, Pattern: `\$\{\{`}
	// booleanSchema also allows true and false in quotes, and an expression.
	booleanSchema = anyOf(
		&schema{Type: []string{"boolean"}},
		&schema{Type: []string{"string"}, Pattern: `^\s*([Tt][Rr][Uu][Ee]|[Ff][Aa][Ll][Ss][Ee])\s*$|\$\{\{`},
	)
)

// schemaRef refers to the schema of a table of keys, by the name that Schema gives it.
func schemaRef(definition string) *schema {
	return &schema{Ref: "#/definitions/" + definition}
}

// scalarOr allows a value's short form, which is a scalar, or its long form, which is a table of keys.
func scalarOr(definition string) *schema {
	return anyOf(scalarSchema, schemaRef(definition))
}

// anyOf allows any of the choices. It flattens a choice that is an anyOf itself.
func anyOf(choices ...*schema) *schema {
	union := &schema{}
	for _, choice := range choices {
		if len(choice.AnyOf) > 0 {
			union.AnyOf = append(union.AnyOf, choice.AnyOf...)
		} else {
			union.AnyOf = append(union.AnyOf, choice)
		}
	}
	return union
}

// enumOf allows one of the words, or an expression.
func enumOf(words ...string) *schema {
	return anyOf(&schema{Enum: words}, expressionSchema)
}

// oneOrMore allows an item, or a list of items. The list may also hold lists, since that is how an editor sees an alias
// of a list.
func oneOrMore(item *schema) *schema {
	aliasOfList := &schema{Type: []string{"array"}}
	return anyOf(item, &schema{Type: []string{"array"}, Items: anyOf(item, aliasOfList)})
}

// mapOf allows a mapping from any keys to values of one schema, or to null.
func mapOf(value *schema) *schema {
	return &schema{Type: []string{"object"}, AdditionalProperties: &additionalProperties{anyOf(value, nullSchema)}}
}
