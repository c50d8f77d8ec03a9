package starter

import (
	"path"
	"regexp"
)

// copySource matches the first source of a COPY instruction that copies from the build context.
var copySource = regexp.MustCompile(`(?mi)^\s*COPY\s+(?:--(?:ch|link)\S*\s+)*([\w.][\w./*-]*)\s`)

// imageJob drafts a job that builds the Dockerfile of a folder, or else its Containerfile.
func imageJob(f folder) (*job, error) {
	file := "Containerfile"
	if f.has("Dockerfile") {
		file = "Dockerfile"
	}

	// A Dockerfile that copies what its folder lacks is meant to be built from the root.
	context := f.dir
	for _, match := range copySource.FindAllStringSubmatch(f.read(file), -1) {
		source := path.Clean(match[1])
		if source != "." && f.matchingGlobs(source) == nil {
			context = "."
		}
	}

	j := &job{title: "a " + file, build: map[string]string{"context": context}}
	if context != f.dir || file != "Dockerfile" {
		j.build["dockerfile"] = f.path(file)
	}
	return j, nil
}
