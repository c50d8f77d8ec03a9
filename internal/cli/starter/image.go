package starter

import (
	"path"
	"regexp"
	"slices"
)

// copied matches the first source of a COPY that is not from another stage.
var copied = regexp.MustCompile(`(?mi)^\s*COPY\s+(?:--(?:ch|link)\S*\s+)*([\w.][\w./*-]*)\s`)

func imageJob(f folder) (*job, error) {
	file := slices.Max(f.find("{Dockerfile,Containerfile}"))
	context := f.dir
	// One that copies what its folder lacks is meant to be built from the root.
	for _, match := range copied.FindAllStringSubmatch(f.read(file), -1) {
		if source := path.Clean(match[1]); source != "." && f.present(source) == nil {
			context = "."
		}
	}
	j := &job{title: "a " + file, build: map[string]string{"context": context}}
	if context != f.dir || file != "Dockerfile" {
		j.build["dockerfile"] = f.path(file)
	}
	return j, nil
}
