package starter

import (
	"cmp"
	"slices"
	"strings"
)

// goJob drafts a job that vets and tests a Go module or workspace.
func goJob(f folder) (*job, error) {
	if !f.has("**/*.go") {
		return nil, nil
	}
	manifest := f.readAll("go.{mod,work}")
	release := newest(`(?m)^\s*(?:go\s+|toolchain\s+go)(1\.\d{1,3})`, manifest).String()
	j := &job{
		title:        "Go",
		image:        "golang:" + cmp.Or(release, "1"),
		caches:       map[string]string{"go-modules": "/go/pkg/mod", "go-build": "/root/.cache/go-build"},
		reports:      map[string]string{"coverage": "coverage.out"},
		readsOutside: strings.Contains(manifest, "../"),
	}

	// Code that embeds files may need any file of the folder.
	embedsFiles := func(name string) bool { return strings.Contains(f.readRaw(name), "//go:embed") }
	if !slices.ContainsFunc(f.find("**/*.go"), embedsFiles) {
		j.usualFiles = []string{"**/go.{mod,sum,work,work.sum}", "**/{*.go,testdata}"}
	}

	packages := "./..."
	if f.has("go.work") {
		// The pattern ./... stops at the edge of a module.
		packages = "$(go list -m -f '{{.Path}}/...')"
	}
	test := "go test"
	hasGotestsum := capture(`(?m)^\s*(?:tool\s+)?(gotest\.tools/gotestsum)\s*$`, manifest) != ""
	if hasGotestsum {
		test = "go tool gotestsum --junitfile junit.xml --"
		j.reports["junit"] = "junit.xml"
	}

	j.addDownloadStep("go mod download")
	j.addStep("go vet " + packages)
	j.addStep(test + " -coverprofile coverage.out " + packages)
	return j, nil
}
