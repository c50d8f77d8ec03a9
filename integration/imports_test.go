package integration

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

// TestImportTable holds the rules of docs/architecture.md: early stages never import later ones.
func TestImportTable(t *testing.T) {
	const ingot, buildkit = "github.com/ingot-ci/ingot/", "github.com/moby/buildkit"
	for name, forbidden := range map[string][]string{
		"pipeline":                 {ingot, buildkit},
		"job":                      {ingot, buildkit},
		"internal/images":          {ingot + "internal/engine", buildkit},
		"internal/cache":           {ingot + "internal/engine", buildkit},
		"internal/translate":       {ingot + "internal/engine", ingot + "internal/cas", ingot + "internal/daemon"},
		"internal/admit":           {ingot + "internal/signing", ingot + "internal/attest", ingot + "internal/engine", buildkit},
		"internal/engine/schedule": {ingot + "internal", buildkit},
		"internal/agent":           {ingot + "internal/server", ingot + "internal/database", ingot + "internal/report"},
		"internal/server":          {ingot + "internal/agent", ingot + "internal/report"},
		"internal/database":        {ingot + "internal/engine", ingot + "internal/server", buildkit},
		"internal/forge":           {ingot + "internal/server", ingot + "internal/database"},
		"internal/signin":          {ingot + "internal/server", ingot + "internal/database"},
		"internal/web":             {ingot + "internal/server", ingot + "internal/database"},
		"internal/engine":          {ingot + "internal/report", ingot + "internal/daemon/server", ingot + "internal/api"},
	} {
		out, err := exec.Command("go", "list", "-f", `{{join .Deps "\n"}}`, ingot+name).Output()
		must(t, err)
		for dependency := range strings.Lines(string(out)) {
			for _, prefix := range forbidden {
				if strings.HasPrefix(dependency, prefix) {
					t.Errorf("%s imports %s", name, dependency)
				}
			}
		}
	}
}

// TestPromisedPackages keeps a new package from becoming a promise by accident.
func TestPromisedPackages(t *testing.T) {
	const ingot = "github.com/ingot-ci/ingot/"
	out, err := exec.Command("go", "list", "-f", `{{if and .GoFiles (ne .Name "main")}}{{.ImportPath}}{{end}}`, ingot+"...").Output()
	must(t, err)
	promised := slices.DeleteFunc(strings.Fields(string(out)), func(path string) bool { return strings.HasPrefix(path, ingot+"internal/") })
	if want := []string{ingot + "job", ingot + "pipeline"}; !slices.Equal(promised, want) {
		t.Errorf("other programs can import %v, want %v", promised, want)
	}
}
