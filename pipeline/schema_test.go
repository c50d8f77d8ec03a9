package pipeline

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
	"testing/fstest"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"gopkg.in/yaml.v3"
)

func compiledSchema(t *testing.T) *jsonschema.Schema {
	document, err := jsonschema.UnmarshalJSON(bytes.NewReader(Schema()))
	if err != nil {
		t.Fatal(err)
	}
	compiler := jsonschema.NewCompiler()
	if err := compiler.AddResource("ingot.json", document); err != nil {
		t.Fatal(err)
	}
	return compiler.MustCompile("ingot.json")
}

func completeSource(t testing.TB) Source {
	data, err := os.ReadFile("testdata/complete.yml")
	if err != nil {
		t.Fatal(err)
	}
	files := fstest.MapFS{"other.yml": {Data: []byte("x-a: b")}, "remote.yml": {Data: []byte("x-a: b")}}
	return Source{
		Name:   "ingot.yml",
		Data:   data,
		Files:  files,
		Remote: func(string, string) (fs.FS, error) { return files, nil },
	}
}

// schemaRefuses reports whether the JSON Schema refuses a file. It fails the test if the schema and Load disagree:
// the schema must refuse nothing that Load accepts, and everything that Load refuses for its shape.
func schemaRefuses(t *testing.T, schema *jsonschema.Schema, source Source, what string) (refused bool) {
	t.Helper()
	var generic any
	if yaml.Unmarshal(source.Data, &generic) != nil {
		return false
	}
	asJSON, err := json.Marshal(generic)
	if err != nil {
		return false
	}
	instance, _ := jsonschema.UnmarshalJSON(bytes.NewReader(asJSON))
	refusal := schema.Validate(instance)
	d := newDecoder(newDefinition())
	d.load(source)
	if refusal != nil && d.errors == 0 {
		t.Errorf("%s: only the schema refuses it: %v", what, refusal)
	} else if refusal == nil && d.violatesSchema {
		t.Errorf("%s: only Load refuses its shape:\n%s", what, describe(d.problems))
	}
	return refusal != nil
}

func TestSchemaAgreesOnAllFixtures(t *testing.T) {
	schema := compiledSchema(t)
	for path, archive := range fixtures(t) {
		for _, source := range sourcesOf(archive) {
			// The mistake of a file with includes may be in an included file, which the schema does not see.
			if !bytes.Contains(source.Data, []byte("include: ")) {
				schemaRefuses(t, schema, source, path+": "+source.Name)
			}
		}
	}
	checkValid(t, schema, completeSource(t), "complete.yml")
	checkValid(t, schema, Source{Data: []byte(sample)}, "the sample")
}

// checkValid fails the test unless both Load and the JSON Schema accept a file, without a warning.
func checkValid(t *testing.T, schema *jsonschema.Schema, source Source, what string) {
	t.Helper()
	_, problems := Load(source)
	if len(problems) > 0 || schemaRefuses(t, schema, source, what) {
		t.Errorf("%s is refused:\n%s", what, describe(problems))
	}
}

// Each value of a complete pipeline is replaced, in turn, with each kind of value.
func TestSchemaAgreesOnEveryShape(t *testing.T) {
	schema := compiledSchema(t)
	source := completeSource(t)
	var root yaml.Node
	if err := yaml.Unmarshal(source.Data, &root); err != nil {
		t.Fatal(err)
	}
	refusals := 0
	var visit func(parent *yaml.Node)
	visit = func(parent *yaml.Node) {
		for i, child := range parent.Content {
			if parent.Kind == yaml.MappingNode && i%2 == 0 {
				continue
			}
			for _, text := range []string{
				"word", "true", "null", "[word]", "[[word]]", "{word: word}", "{word: [[word]]}",
			} {
				var replacement yaml.Node
				_ = yaml.Unmarshal([]byte(text), &replacement)
				parent.Content[i] = replacement.Content[0]
				source.Data, _ = yaml.Marshal(&root)
				if schemaRefuses(t, schema, source, fmt.Sprintf("%s at %d:%d", text, child.Line, child.Column)) {
					refusals++
				}
			}
			parent.Content[i] = child
			visit(child)
		}
	}
	visit(root.Content[0])
	if refusals == 0 {
		t.Error("the schema refuses nothing")
	}
}

func TestSchemaFileIsCurrent(t *testing.T) {
	const path = "../docs/ingot.schema.json"
	if *update {
		if err := os.WriteFile(path, Schema(), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	written, _ := os.ReadFile(path)
	if !bytes.Equal(written, Schema()) {
		t.Errorf("%s is out of date; run `go test ./pipeline -update`", path)
	}
}

func TestEachExampleIsCurrent(t *testing.T) {
	schema := compiledSchema(t)
	paths, _ := filepath.Glob("../examples/*/ingot.yml")
	for _, path := range append(paths, "../ingot.yml") {
		data, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		checkValid(t, schema, Source{Name: "ingot.yml", Data: data, Files: os.DirFS(filepath.Dir(path))}, path)
	}
}
