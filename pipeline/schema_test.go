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
	compiler := jsonschema.NewCompiler()
	if err != nil || compiler.AddResource("ingot.json", document) != nil {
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

// agree checks that the schema refuses nothing that Load accepts, and all that
// Load refuses for its shape. It reports whether the schema refuses the file.
func agree(t *testing.T, schema *jsonschema.Schema, source Source, what string) (refused bool) {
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
	d := newDecoder(newProgram())
	d.load(source)
	if refusal != nil && d.errors == 0 {
		t.Errorf("%s: only the schema refuses it: %v", what, refusal)
	} else if refusal == nil && d.misshapen {
		t.Errorf("%s: only Load refuses its shape:\n%s", what, describe(d.problems))
	}
	return refusal != nil
}

func TestSchemaAgreesOnAllFixtures(t *testing.T) {
	schema := compiledSchema(t)
	for path, archive := range fixtures(t) {
		for _, source := range sourcesOf(archive) {
			// What is wrong may be in a file that it includes.
			if !bytes.Contains(source.Data, []byte("include: ")) {
				agree(t, schema, source, path+": "+source.Name)
			}
		}
	}
	if _, problems := Load(completeSource(t)); len(problems) > 0 || agree(t, schema, completeSource(t),
		"complete.yml") || agree(t, schema, Source{Data: []byte(sample)}, "the sample") {
		t.Errorf("a valid pipeline is refused:\n%s", describe(problems))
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
				if agree(t, schema, source, fmt.Sprintf("%s at %d:%d", text, child.Line, child.Column)) {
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
	if written, _ := os.ReadFile(path); !bytes.Equal(written, Schema()) {
		t.Errorf("%s is out of date; run `go test ./pipeline -update`", path)
	}
}

func TestEachExampleIsCurrent(t *testing.T) {
	schema := compiledSchema(t)
	paths, _ := filepath.Glob("../examples/*/ingot.yml")
	for _, path := range append(paths, "../ingot.yml") {
		data, err := os.ReadFile(path)
		source := Source{Name: "ingot.yml", Data: data, Files: os.DirFS(filepath.Dir(path))}
		if _, problems := Load(source); err != nil || len(problems) > 0 || agree(t, schema, source, path) {
			t.Errorf("%s: %v\n%s", path, err, describe(problems))
		}
	}
}
