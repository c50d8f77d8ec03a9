package conventions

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
		"pipeline":  {ingot, buildkit},
		"job":       {ingot, buildkit},
		"images":    {ingot + "engine", buildkit},
		"cache":     {ingot + "engine", buildkit},
		"translate": {ingot + "engine", ingot + "internal/store/cas", ingot + "internal/daemon"},
		"internal/evidence/admit": {
			ingot + "internal/keys/signing", ingot + "internal/evidence/attest", ingot + "engine", buildkit,
		},
		"engine/schedule": {ingot + "internal", buildkit},
		"internal/fleet/agent": {
			ingot + "internal/fleet/server", ingot + "internal/fleet/database", ingot + "internal/cli/report",
		},
		"internal/fleet/server": {ingot + "internal/fleet/agent", ingot + "internal/cli/report"},
		"internal/fleet/database": {
			ingot + "engine", ingot + "internal/fleet/server", ingot + "internal/fleet/api", buildkit,
		},
		"internal/fleet/forge":  {ingot + "internal/fleet/server", ingot + "internal/fleet/database"},
		"internal/fleet/signin": {ingot + "internal/fleet/server", ingot + "internal/fleet/database"},
		"internal/fleet/web":    {ingot + "internal/fleet/server", ingot + "internal/fleet/database"},
		"engine": {
			ingot + "internal/cli/report", ingot + "internal/daemon/serve", ingot + "internal/fleet/api",
		},
	} {
		out, err := exec.Command("go", "list", "-f", `{{join .Deps "\n"}}`, ingot+name).Output()
		if err != nil {
			t.Fatal(err)
		}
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
	out, err := exec.Command("go", "list", "-f", `{{if and .GoFiles (ne .Name "main")}}{{.ImportPath}}{{end}}`,
		ingot+"...").Output()
	if err != nil {
		t.Fatal(err)
	}
	promised := slices.DeleteFunc(strings.Fields(string(out)),
		func(path string) bool { return strings.HasPrefix(path, ingot+"internal/") })
	if want := []string{ingot + "job", ingot + "pipeline"}; !slices.Equal(promised, want) {
		t.Errorf("other programs can import %v, want %v", promised, want)
	}
}
