package jobspec

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/ingot-ci/ingot/engine/inputs"
	"github.com/ingot-ci/ingot/images"
	"github.com/ingot-ci/ingot/internal/source"
	"github.com/ingot-ci/ingot/internal/store/cas"
	"github.com/ingot-ci/ingot/job"
	"github.com/ingot-ci/ingot/pipeline"
)

// If a key of the pipeline format reached no job key, a result could stand in for a job that asks for something else.
func TestEveryKeyOfTheFormatReachesAJobKeyUnlessExempt(t *testing.T) {
	project := newKeyProject(t)
	keys := formatKeys(t)
	for _, key := range keys {
		keyCase := keyCases[key]
		hasSamples := keyCase.first != ""
		if hasSamples == (keyCase.exemption != "") {
			t.Errorf("%s needs an entry in keyCases, with either two values or an exemption", key)
		}
		if hasSamples {
			t.Run(key, func(t *testing.T) { project.checkReachesJobKey(t, key, keyCase) })
		}
	}
	for key := range keyCases {
		if !slices.Contains(keys, key) {
			t.Errorf("%s is no key of the format", key)
		}
	}
}

// checkReachesJobKey fails unless the two values of a key of the format give a job two different keys.
func (p *keyProject) checkReachesJobKey(t *testing.T, key string, keyCase keyCase) {
	table, name, _ := strings.Cut(key, ".")
	template := cmp.Or(keyCase.template, tableTemplates[table])
	jobKeyWith := func(value string) job.Key {
		return p.jobKey(t, strings.Replace(template, "@", name+": "+value, 1))
	}

	first := jobKeyWith(keyCase.first)
	if jobKeyWith(keyCase.first) != first {
		t.Fatal("one pipeline has two keys")
	}
	if jobKeyWith(keyCase.second) == first {
		t.Errorf("the job has the same key with %s as with %s", keyCase.first, keyCase.second)
	}
}

// formatKeys returns each key of the format as TABLE.KEY. It reads the JSON Schema, which is made from the same
// tables of keys as the parser.
func formatKeys(t *testing.T) []string {
	type schema struct {
		Properties, Definitions map[string]schema
		AnyOf                   []schema
	}
	var root schema
	must(t, json.Unmarshal(pipeline.Schema(), &root))
	var keys []string
	var visit func(table string, s schema)
	visit = func(table string, s schema) {
		for key, value := range s.Properties {
			// A template has all keys of a job, which are tested once, and some keys of its own.
			_, isKeyOfJob := root.Definitions["job"].Properties[key]
			if table == "template" && isKeyOfJob {
				continue
			}
			keys = append(keys, table+"."+key)
			for _, choice := range value.AnyOf {
				visit(key, choice)
			}
		}
	}
	visit("pipeline", root)
	for table, definition := range root.Definitions {
		visit(table, definition)
	}
	slices.Sort(keys)
	return keys
}

// keyProject is what the test's pipelines refer to: a few source files, and the images a:1 and b:1.
type keyProject struct {
	files  fs.FS
	tree   *source.Tree
	images *images.Store
	// built holds the images that the jobs a and b build.
	built map[string]*job.Image
}

func newKeyProject(t *testing.T) *keyProject {
	const dockerfile = "FROM scratch AS a\nFROM scratch AS b\n"
	files := fstest.MapFS{"Dockerfile": {Data: []byte(dockerfile)}}
	for _, name := range []string{"a", "b"} {
		files[name+"/Dockerfile"] = &fstest.MapFile{Data: []byte(dockerfile + "ENV A=" + name)}
		files[name+".yml"] = &fstest.MapFile{Data: []byte("env: {A: " + name + "}")}
	}
	root := t.TempDir()
	must(t, os.CopyFS(root, files))

	tree, err := source.List(t.Context(), source.Options{Root: root, Unfiltered: true})
	must(t, err)
	blobs, err := cas.Open(t.TempDir())
	must(t, err)
	store, err := images.New(images.Options{Blobs: blobs, Offline: true})
	must(t, err)

	p := &keyProject{files: files, tree: tree, images: store, built: map[string]*job.Image{}}
	for _, name := range []string{"a", "b"} {
		ref, err := images.ParseRef(name + ":1")
		must(t, err)
		imported, err := store.Import(t.Context(), images.Import{Ref: ref, Path: filepath.Join(root, name)})
		must(t, err)
		p.built[name] = &job.Image{Root: ocispec.Descriptor{Digest: imported}}
	}
	return p
}

// fakeHistory is a .git folder that is never packed, as no job runs.
type fakeHistory struct{ inputs.History }

func (fakeHistory) Digest() digest.Digest { return digest.FromString("history") }
func (fakeHistory) Uncommitted() []string { return nil }
func (fakeHistory) InSubfolder() bool     { return false }

// passedNeeds is the Needs of a job whose needs have all passed, each with artifacts of its own.
type passedNeeds struct {
	NoNeeds
	needs []pipeline.Need
	built map[string]*job.Image
}

func (n passedNeeds) Artifacts() []job.Handover {
	var handovers []job.Handover
	for _, need := range n.needs {
		if need.Artifacts {
			handovers = append(handovers, job.Handover{Job: need.Job, Archive: digest.FromString(need.Job)})
		}
	}
	return handovers
}

func (n passedNeeds) ImageOf(need string) *job.Image { return n.built[need] }

// jobKey returns the key of the last instance of the job `it` in a pipeline.
func (p *keyProject) jobKey(t *testing.T, text string) job.Key {
	it := p.bindLast(t, text)
	history := func() (inputs.History, error) { return fakeHistory{}, nil }
	files, err := inputs.Select(t.Context(), p.tree, it, history)
	must(t, err)

	builder := &Builder{
		Images:   &ImageSet{Store: p.images, Tags: p.images, Lock: &images.Lock{}},
		Secrets:  GivenSecrets{"A": "value", "B": "value"},
		Platform: images.HostPlatform(),
	}
	spec, err := builder.Build(t.Context(), it, &files, passedNeeds{needs: it.Needs, built: p.built})
	must(t, err)
	return spec.Key()
}

// bindLast returns the last instance of the job `it` in a pipeline.
func (p *keyProject) bindLast(t *testing.T, text string) *pipeline.Job {
	remote := func(url, ref string) (fs.FS, error) {
		return fstest.MapFS{
			"a.yml": {Data: fmt.Appendf(nil, "env: {A: %q}", url+ref)},
			"b.yml": {Data: fmt.Appendf(nil, "env: {B: %q}", url+ref)},
		}, nil
	}
	file := pipeline.Source{Name: "ingot.yml", Data: []byte(text), Files: p.files, Remote: remote}
	plan, problems := pipeline.Load(file)
	if problems.Errors() > 0 {
		t.Fatalf("%s\n%v", text, problems)
	}
	jobs, problems, err := plan.Bind(&pipeline.Run{Jobs: []string{"it"}})
	if err != nil || problems.Errors() > 0 {
		t.Fatalf("%s\n%v %v", text, problems, err)
	}
	return jobs[len(jobs)-1]
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
