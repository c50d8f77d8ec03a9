package api

import (
	"io/fs"
	"strings"
	"testing/fstest"

	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/internal/evidence"
	"github.com/ingot-ci/ingot/internal/frontend"
	"github.com/ingot-ci/ingot/pipeline"
)

// DefinitionOf returns the definition of a pipeline that was read from the named file. includes holds the commit of
// each git include.
func DefinitionOf(file string, parsed frontend.Pipeline, includes map[string]string) Definition {
	return Definition{File: file, Files: parsed.Contents(), Includes: includes, Parameters: parsed.Parameters()}
}

// Load reads the pipeline from the definition alone, so that no include makes the server fetch or open anything.
func (d Definition) Load() (frontend.Pipeline, pipeline.Problems) {
	return frontend.Load(pipeline.Source{
		Name:   d.File,
		Data:   d.Files[d.File],
		Files:  d.filesBelow(""),
		Params: d.Parameters,
		Remote: func(url, ref string) (fs.FS, error) { return d.filesBelow(url + "@" + ref + "/"), nil },
	})
}

// filesBelow returns the files of the git include whose names start with a prefix, which has the form URL@REF/.
// For the empty prefix, it returns the files of the pipeline's own repository.
func (d Definition) filesBelow(prefix string) fs.FS {
	files := fstest.MapFS{}
	for name, data := range d.Files {
		path, found := strings.CutPrefix(name, prefix)
		if !found || !fs.ValidPath(path) {
			continue
		}
		if prefix == "" && d.isRemote(name) {
			continue
		}
		files[path] = &fstest.MapFile{Data: data}
	}
	return files
}

// Describe returns the definition as a statement describes it, with a digest for each file.
func (d Definition) Describe() evidence.Pipeline {
	described := evidence.Pipeline{File: d.File, Files: map[string]digest.Digest{}, Includes: d.Includes}
	for name, data := range d.Files {
		described.Files[name] = digest.FromBytes(data)
	}
	return described
}

// isRemote reports whether a file belongs to a git include.
func (d Definition) isRemote(name string) bool {
	for include := range d.Includes {
		if strings.HasPrefix(name, strings.Replace(include, "#", "@", 1)+"/") {
			return true
		}
	}
	return false
}
