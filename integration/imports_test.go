package integration

import (
	"os/exec"
	"strings"
	"testing"
)

// TestImportTable holds the rules of docs/architecture.md: early stages never import later ones.
func TestImportTable(t *testing.T) {
	const ingot, buildkit = "github.com/ingot-ci/ingot/", "github.com/moby/buildkit"
	for name, forbidden := range map[string][]string{
		"pipeline":          {ingot, buildkit},
		"job":               {ingot, buildkit},
		"images":            {ingot + "engine", buildkit},
		"cache":             {ingot + "engine", buildkit},
		"translate":         {ingot + "engine", ingot + "internal/cas", ingot + "internal/daemon"},
		"internal/admit":    {ingot + "internal/signing", ingot + "internal/attest", ingot + "engine", buildkit},
		"engine/schedule":   {ingot + "engine", ingot + "internal", buildkit},
		"internal/agent":    {ingot + "internal/server", ingot + "internal/database", ingot + "internal/report"},
		"internal/server":   {ingot + "internal/agent", ingot + "internal/report"},
		"internal/database": {ingot + "engine", ingot + "internal/server", buildkit},
		"internal/forge":    {ingot + "internal/server", ingot + "internal/database"},
		"internal/signin":   {ingot + "internal/server", ingot + "internal/database"},
		"internal/web":      {ingot + "internal/server", ingot + "internal/database"},
		"engine":            {ingot + "internal/report", ingot + "internal/daemon/server", ingot + "internal/api"},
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
