package api

import (
	"io/fs"
	"strings"
	"testing/fstest"

	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/internal/evidence"
	"github.com/ingot-ci/ingot/pipeline"
)

// DefinitionOf returns the definition of a pipeline that was read from the named file. includes holds the commit of
// each git include.
func DefinitionOf(file string, plan *pipeline.Plan, includes map[string]string) Definition {
	return Definition{File: file, Files: plan.Contents(), Includes: includes, Parameters: plan.Parameters()}
}

// Load reads the pipeline from the definition alone, so that no include makes the server fetch or open anything.
func (d Definition) Load() (*pipeline.Plan, pipeline.Problems) {
	below := func(prefix string) fs.FS {
		files := fstest.MapFS{}
		for name, data := range d.Files {
			if path, found := strings.CutPrefix(name, prefix); found &&
				fs.ValidPath(path) && (prefix != "" || !d.isRemote(name)) {
				files[path] = &fstest.MapFile{Data: data}
			}
		}
		return files
	}
	return pipeline.Load(pipeline.Source{
		Name: d.File, Data: d.Files[d.File], Files: below(""), Params: d.Parameters,
		Remote: func(url, ref string) (fs.FS, error) { return below(url + "@" + ref + "/"), nil },
	})
}

// Describe returns the definition as evidence names it.
func (d Definition) Describe() evidence.Pipeline {
	described := evidence.Pipeline{File: d.File, Files: map[string]digest.Digest{}, Includes: d.Includes}
	for name, data := range d.Files {
		described.Files[name] = digest.FromBytes(data)
	}
	return described
}

func (d Definition) isRemote(name string) bool {
	for include := range d.Includes {
		if strings.HasPrefix(name, strings.Replace(include, "#", "@", 1)+"/") {
			return true
		}
	}
	return false
}
