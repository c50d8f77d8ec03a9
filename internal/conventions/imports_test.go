package conventions

import (
	"os/exec"
	"path"
	"slices"
	"strings"
	"testing"
)

// TestImportTable holds the table of imports in docs/architecture.md. Each rule covers indirect imports too.
func TestImportTable(t *testing.T) {
	const (
		buildkit = "github.com/moby/buildkit"
		engine   = module + "engine"
		commands = module + "internal/cli"
		fleet    = module + "internal/fleet"
		server   = fleet + "/server"
		database = fleet + "/database"
	)
	rules := []struct {
		packages  []string
		forbidden []string
	}{
		{[]string{"pipeline", "job"}, []string{strings.TrimSuffix(module, "/"), buildkit}},
		{[]string{"images", "cache"}, []string{engine, buildkit}},
		{[]string{"translate"}, []string{engine, module + "internal/store/cas", module + "internal/daemon"}},
		{[]string{"engine/schedule"}, []string{module + "internal", buildkit}},
		{
			[]string{"engine/runner"},
			[]string{engine + "/sandbox/host", engine + "/sandbox/buildkit", engine + "/sandbox/selector"},
		},
		{[]string{"engine", "engine/standalone"}, []string{commands, fleet, module + "internal/daemon/serve"}},
		{[]string{"internal/frontend/...", "internal/fleet/api"}, []string{engine, buildkit}},
		{[]string{"internal/local"}, []string{"github.com/urfave/cli"}},
		{
			[]string{"internal/evidence", "internal/evidence/admit"},
			[]string{module + "internal/keys/signing", module + "internal/evidence/attest", engine, buildkit},
		},
		{[]string{"internal/fleet/database/..."}, []string{fleet + "/api", server, engine, buildkit}},
		{
			[]string{"internal/fleet/agent", "internal/fleet/web/...", "internal/fleet/forge", "internal/fleet/signin"},
			[]string{server, database},
		},
		{[]string{"internal/fleet/server/..."}, []string{fleet + "/agent", commands}},
	}
	for _, rule := range rules {
		for _, name := range rule.packages {
			for _, dependency := range goList(t, `{{join .Deps "\n"}}`, name) {
				isWithin := func(path string) bool {
					return dependency == path || strings.HasPrefix(dependency, path+"/")
				}
				if slices.ContainsFunc(rule.forbidden, isWithin) {
					t.Errorf("%s imports %s", name, dependency)
				}
			}
		}
	}
}

const module = "github.com/ingot-ci/ingot/"

// goList returns the words that a template gives for the module's packages that match a pattern.
func goList(t *testing.T, template, pattern string) []string {
	t.Helper()
	out, err := exec.Command("go", "list", "-f", template, module+pattern).Output()
	if err != nil {
		t.Fatalf("go list %s: %v", pattern, err)
	}
	return strings.Fields(string(out))
}

// TestOnlyTwoPackagesArePromised keeps a package that other programs can import from becoming a promise by accident.
func TestOnlyTwoPackagesArePromised(t *testing.T) {
	const warning = "This package is not stable: only pipeline and job keep their exported names."
	isWarned := map[string]bool{}
	for _, file := range moduleFiles(t) {
		folder := path.Dir(file.path)
		isImportable := !strings.HasPrefix(folder, "internal/") && file.syntax.Name.Name != "main"
		if !isImportable || strings.HasSuffix(file.path, "_test.go") {
			continue
		}
		comment := strings.Join(strings.Fields(file.syntax.Doc.Text()), " ")
		isWarned[folder] = isWarned[folder] || strings.Contains(comment, warning)
	}
	for folder, warned := range isWarned {
		isPromised := folder == "pipeline" || folder == "job"
		if !warned && !isPromised {
			t.Errorf("the comment of package %s lacks the sentence %q", folder, warning)
		}
	}
}
