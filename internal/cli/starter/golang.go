package starter

import (
	"cmp"
	"slices"
	"strings"
)

func goJob(f folder) (*job, error) {
	if !f.has("**/*.go") {
		return nil, nil
	}
	manifest := f.text("go.{mod,work}")
	j := &job{
		title:      "Go",
		image:      "golang:" + cmp.Or(newest(`(?m)^\s*(?:go\s+|toolchain\s+go)(1\.\d{1,3})`, manifest).String(), "1"),
		caches:     map[string]string{"go-modules": "/go/pkg/mod", "go-build": "/root/.cache/go-build"},
		reports:    map[string]string{"coverage": "coverage.out"},
		reachesOut: strings.Contains(manifest, "../"),
	}
	if !slices.ContainsFunc(f.find("**/*.go"),
		func(name string) bool { return strings.Contains(f.raw(name), "//go:embed") }) {
		j.reads = []string{"**/go.{mod,sum,work,work.sum}", "**/{*.go,testdata}"}
	}
	packages := "./..."
	test := "go test"
	if f.has("go.work") {
		// ./... stops at the edge of a module.
		packages = "$(go list -m -f '{{.Path}}/...')"
	}
	if capture(`(?m)^\s*(?:tool\s+)?(gotest\.tools/gotestsum)\s*$`, manifest) != "" {
		test = "go tool gotestsum --junitfile junit.xml --"
		j.reports["junit"] = "junit.xml"
	}
	j.download("go mod download")
	j.run("go vet "+packages, test+" -coverprofile coverage.out "+packages)
	return j, nil
}
