package starter

import (
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	"gopkg.in/yaml.v3"
)

// nodePackage is what the starter reads of a package.json.
type nodePackage struct {
	Scripts        map[string]string
	Engines, Volta struct{ Node string }
	PackageManager string
	Workspaces     json.RawMessage
	Bin            json.RawMessage
	// text is the whole file.
	text string
}

func readPackage(f folder, name string) (nodePackage, error) {
	pkg := nodePackage{text: f.read(name)}
	err := json.Unmarshal([]byte(pkg.text), &pkg)
	// A field of an unusual type is ignored, as npm ignores it.
	_, hasUnusualField := errors.AsType[*json.UnmarshalTypeError](err)
	if err != nil && !hasUnusualField {
		return pkg, fmt.Errorf("%q is not JSON: %w", f.path(name), err)
	}
	return pkg, nil
}

// hasScript reports whether the package has a script that is more than a placeholder.
func (p nodePackage) hasScript(name string) bool {
	return p.Scripts[name] != "" && !p.hasPlaceholder(name)
}

// hasPlaceholder reports whether a script is the one that `npm init` writes for tests, which only fails.
func (p nodePackage) hasPlaceholder(name string) bool {
	return strings.Contains(p.Scripts[name], "no test specified")
}

// installScripts lists the scripts that a package manager runs during an install.
var installScripts = []string{"preinstall", "install", "postinstall", "prepare", "prepublish"}

// installReadsSource reports whether installing the package's dependencies may need files other than the manifests.
func (p nodePackage) installReadsSource() bool {
	if slices.ContainsFunc(installScripts, p.hasScript) {
		return true
	}
	if containsAny(p.text, `"file:`, `"link:`, `"portal:`, `"../`, `"injected"`, `"@prisma/client"`) {
		return true
	}
	hasDependencyInSubfolder := capture(`(?i)(dependencies)"\s*:\s*\{[^}]*:\s*"\./`, p.text) != ""
	return hasDependencyInSubfolder
}

// workspaceMembers returns the packages of the workspace whose root is a folder, or nil if it is no workspace.
func workspaceMembers(f folder, root nodePackage) []nodePackage {
	// The globs of the members are a list in package.json, a list inside an object there, or in a file of pnpm.
	var workspace struct{ Packages []string }
	_ = json.Unmarshal(root.Workspaces, &workspace.Packages)
	_ = json.Unmarshal(root.Workspaces, &workspace)
	_ = yaml.Unmarshal([]byte(f.read("pnpm-workspace.yaml")), &workspace)

	var members []nodePackage
	for _, name := range f.find("*/**/package.json") {
		if isMember(name, workspace.Packages) {
			member, _ := readPackage(f, name)
			members = append(members, member)
		}
	}
	return members
}

// isMember reports whether a package.json is in a folder that one of a workspace's globs matches.
func isMember(manifestName string, globs []string) bool {
	// A glob with more groups of alternatives is ignored, since matching it could take exponential time.
	const maxGroups = 3
	for _, glob := range globs {
		if strings.Count(glob, "{") > maxGroups {
			continue
		}
		if doublestar.MatchUnvalidated(path.Join(glob, "package.json"), manifestName) {
			return true
		}
	}
	return false
}
