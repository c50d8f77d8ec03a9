package engine

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/ingot-ci/ingot/images"
	"github.com/ingot-ci/ingot/internal/source"
	"github.com/ingot-ci/ingot/internal/store/cas"
	"github.com/ingot-ci/ingot/job"
	"github.com/ingot-ci/ingot/pipeline"
)

// A key of the format that reaches no job key lets a result stand in for a job that asks for something else.
func TestEveryKeyOfTheFormatReachesAJobKeyUnlessExempt(t *testing.T) {
	project := newKeyProject(t)
	keys := formatKeys(t)
	for _, key := range keys {
		table, name, _ := strings.Cut(key, ".")
		sample, hasSample := keySamples[key]
		if hasSample == (keyExemptions[key] != "") {
			t.Errorf("%s needs either a sample in keySamples, or a reason in keyExemptions", key)
		}
		if !hasSample {
			continue
		}
		t.Run(key, func(t *testing.T) {
			frame := sample.frame
			if frame == "" {
				frame = keyFrames[table]
			}
			keyWith := func(value string) job.Key {
				return project.keyOf(t, strings.Replace(frame, "@", name+": "+value, 1))
			}
			first := keyWith(sample.first)
			if keyWith(sample.first) != first {
				t.Fatal("one pipeline has two keys")
			}
			if keyWith(sample.second) == first {
				t.Errorf("the job has the same key with %s as with %s", sample.first, sample.second)
			}
		})
	}
	for _, key := range slices.Concat(slices.Collect(maps.Keys(keySamples)), slices.Collect(maps.Keys(keyExemptions))) {
		if !slices.Contains(keys, key) {
			t.Errorf("%s is no key of the format", key)
		}
	}
}

// formatKeys returns each key as TABLE.KEY. The schema is made from the tables by which a pipeline is read.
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
			// A template is read by the table of a job, and has keys of its own besides.
			if _, isOfJob := root.Definitions["job"].Properties[key]; table == "template" && isOfJob {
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

// keyProject is what the samples run on: a few source files, and the images a:1 and b:1.
type keyProject struct {
	files   fs.FS
	options Options
	// built holds the image that a job of that name builds.
	built map[string]*job.Image
}

func newKeyProject(t *testing.T) *keyProject {
	const dockerfile = "FROM scratch AS a\nFROM scratch AS b\n"
	files := fstest.MapFS{}
	for _, name := range []string{"a", "b"} {
		files[name+"/Dockerfile"] = &fstest.MapFile{Data: []byte(dockerfile + "ENV A=" + name)}
		files[name+".yml"] = &fstest.MapFile{Data: []byte("env: {A: " + name + "}")}
	}
	files["Dockerfile"] = &fstest.MapFile{Data: []byte(dockerfile)}
	root := t.TempDir()
	must(t, os.CopyFS(root, files))

	p := &keyProject{files: files, built: map[string]*job.Image{}}
	o := &p.options
	o.Lock = &images.Lock{}
	o.Secrets = map[string]string{"A": "value", "B": "value"}
	o.History = func() (History, error) { return sampleHistory{}, nil }
	var err error
	o.Source, err = source.List(t.Context(), source.Options{Root: root, Unfiltered: true})
	must(t, err)
	o.Blobs, err = cas.Open(t.TempDir())
	must(t, err)
	o.Images, err = images.New(images.Options{Blobs: o.Blobs, Offline: true})
	must(t, err)
	for _, name := range []string{"a", "b"} {
		ref, err := images.ParseRef(name + ":1")
		must(t, err)
		imported, err := o.Images.Import(t.Context(), images.Import{Ref: ref, Path: filepath.Join(root, name)})
		must(t, err)
		p.built[name] = &job.Image{Root: ocispec.Descriptor{Digest: imported}}
	}
	return p
}

// sampleHistory is never packed, as no job runs.
type sampleHistory struct{ History }

func (sampleHistory) Digest() digest.Digest { return digest.FromString("history") }
func (sampleHistory) Uncommitted() []string { return nil }
func (sampleHistory) InSubfolder() bool     { return false }

// keyOf returns the key of the last instance of the job `it`, once each other job has passed with artifacts of its own.
func (p *keyProject) keyOf(t *testing.T, text string) job.Key {
	remote := func(url, ref string) (fs.FS, error) {
		return fstest.MapFS{
			"a.yml": {Data: fmt.Appendf(nil, "env: {A: %q}", url+ref)},
			"b.yml": {Data: fmt.Appendf(nil, "env: {B: %q}", url+ref)},
		}, nil
	}
	plan, problems := pipeline.Load(pipeline.Source{
		Name:   "ingot.yml",
		Data:   []byte(text),
		Files:  p.files,
		Remote: remote,
	})
	if problems.Errors() > 0 {
		t.Fatalf("%s\n%v", text, problems)
	}
	jobs, problems, err := plan.Bind(&pipeline.Run{Jobs: []string{"it"}})
	if err != nil || problems.Errors() > 0 {
		t.Fatalf("%s\n%v %v", text, problems, err)
	}
	options := p.options
	options.Plan = plan
	options.Jobs = jobs
	r := newRun(t.Context(), options)
	must(t, r.selectAll(t.Context()))
	for _, j := range r.jobs {
		artifacts := &job.Bundle{Archive: ocispec.Descriptor{Digest: digest.FromString(j.Name)}}
		j.outcome = job.Outcome{Status: job.Passed, Result: job.Result{Artifacts: artifacts, Image: p.built[j.Name]}}
	}
	last := r.jobs[len(r.jobs)-1]
	described, err := r.describe(t.Context(), last.Job, last.files)
	must(t, err)
	return described.Key()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
