package pipeline

import "encoding/json"

// schema is a JSON Schema. It knows the shape of a pipeline; what the values
// mean is checked by Load alone.
type schema struct {
	Dialect     string             `json:"$schema,omitempty"`
	Ref         string             `json:"$ref,omitempty"`
	Title       string             `json:"title,omitempty"`
	Description string             `json:"description,omitempty"`
	Type        []string           `json:"type,omitempty"`
	Enum        []string           `json:"enum,omitempty"`
	Pattern     string             `json:"pattern,omitempty"`
	AnyOf       []*schema          `json:"anyOf,omitempty"`
	Items       *schema            `json:"items,omitempty"`
	Properties  map[string]*schema `json:"properties,omitempty"`
	Patterns    map[string]*schema `json:"patternProperties,omitempty"`
	Others      *others            `json:"additionalProperties,omitempty"`
	Definitions map[string]*schema `json:"definitions,omitempty"`
}

// others describes the values of keys that are not listed. Without a schema, there may be none.
type others struct{ *schema }

func (o others) MarshalJSON() ([]byte, error) {
	if o.schema == nil {
		return []byte("false"), nil
	}
	return json.Marshal(o.schema)
}

var (
	// Ingot reads each of these as the text that was typed.
	scalar     = &schema{Type: []string{"string", "number", "boolean"}}
	null       = &schema{Type: []string{"null"}}
	expression = &schema{Type: []string{"string"}, Pattern: `\$\{\{`}
	boolean    = either(&schema{Type: []string{"boolean"}}, &schema{
		Type:    []string{"string"},
		Pattern: `^\s*([Tt][Rr][Uu][Ee]|[Ff][Aa][Ll][Ss][Ee])\s*$|\$\{\{`,
	})
	texts      = oneOrMore(scalar)
	textByName = mapOf(scalar)
)

func either(choices ...*schema) *schema {
	s := &schema{}
	for _, choice := range choices {
		if len(choice.AnyOf) > 0 {
			s.AnyOf = append(s.AnyOf, choice.AnyOf...)
		} else {
			s.AnyOf = append(s.AnyOf, choice)
		}
	}
	return s
}

func oneOf(choices ...string) *schema { return either(&schema{Enum: choices}, expression) }

// oneOrMore also allows a list among the items, which is how an editor sees an alias of one.
func oneOrMore(item *schema) *schema {
	spliced := &schema{Type: []string{"array"}}
	return either(item, &schema{Type: []string{"array"}, Items: either(item, spliced)})
}

func mapOf(value *schema) *schema {
	return &schema{Type: []string{"object"}, Others: &others{either(value, null)}}
}

func named(definition string) *schema { return &schema{Ref: "#/definitions/" + definition} }

func (s *shape[T]) schema() *schema {
	object := &schema{Type: []string{"object"}, Properties: map[string]*schema{}, Others: &others{}}
	for _, f := range s.fields {
		object.Properties[f.key] = either(f.takes, null)
		object.Properties[f.key].Description = f.doc
	}
	if s.extensions {
		object.Patterns = map[string]*schema{"^x-": {}}
	}
	return object
}

// Schema returns the JSON Schema of a pipeline file, for editors.
func Schema() []byte {
	root := documentShape.schema()
	root.Dialect = "http://json-schema.org/draft-07/schema#"
	root.Title = "Ingot pipeline"
	template := jobShape.schema()
	template.Properties["params"] = either(mapOf(named("parameter")), null)
	template.Properties["params"].Description = "The template's arguments, which its values read as args.NAME."
	root.Definitions = map[string]*schema{
		"job":         jobShape.schema(),
		"template":    template,
		"step":        stepShape.schema(),
		"parameter":   parameterShape.schema(),
		"need":        needShape.schema(),
		"secret":      secretShape.schema(),
		"cache":       cacheShape.schema(),
		"reports":     reportsShape.schema(),
		"service":     serviceShape.schema(),
		"resources":   resourcesShape.schema(),
		"build":       buildShape.schema(),
		"push":        pushShape.schema(),
		"built-image": builtImageShape.schema(),
		"git-include": gitIncludeShape.schema(),
		"triggers":    triggersShape.schema(),
		"trigger":     triggerShape.schema(),
		"schedule":    scheduleShape.schema(),
	}
	data, err := json.MarshalIndent(root, "", "  ")
	if err != nil {
		panic(err) // A schema holds only text and other schemas.
	}
	return append(data, '\n')
}
