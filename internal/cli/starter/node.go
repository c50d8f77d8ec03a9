package starter

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	"gopkg.in/yaml.v3"
)

// nodePackage is a package.json.
type nodePackage struct {
	Scripts        map[string]string
	Engines, Volta struct{ Node string }
	PackageManager string
	Workspaces     json.RawMessage
	Bin            json.RawMessage
	text           string
}

func readPackage(f folder, name string) (p nodePackage, err error) {
	p.text = f.read(name)
	err = json.Unmarshal([]byte(p.text), &p)
	// npm too passes over a field of an unusual type.
	if _, unusual := errors.AsType[*json.UnmarshalTypeError](err); err != nil && !unusual {
		return p, fmt.Errorf("%q is not JSON: %w", f.path(name), err)
	}
	return p, nil
}

// has is false for the test script that `npm init` writes, which only fails.
func (p nodePackage) has(script string) bool {
	return p.Scripts[script] != "" && !strings.Contains(p.Scripts[script], "no test specified")
}

// installsAlone is true if installing needs no file but the manifests.
func (p nodePackage) installsAlone() bool {
	return !slices.ContainsFunc([]string{"preinstall", "install", "postinstall", "prepare", "prepublish"}, p.has) &&
		!mentions(p.text, `"file:`, `"link:`, `"portal:`, `"../`, `"injected"`, `"@prisma/client"`) &&
		capture(`(?i)(dependencies)"\s*:\s*\{[^}]*:\s*"\./`, p.text) == ""
}

// members returns the packages of a workspace.
func members(f folder, root nodePackage) (found []nodePackage) {
	var workspace struct{ Packages []string }
	_ = json.Unmarshal(root.Workspaces, &workspace.Packages)
	_ = json.Unmarshal(root.Workspaces, &workspace)
	_ = yaml.Unmarshal([]byte(f.read("pnpm-workspace.yaml")), &workspace)
	for _, name := range f.find("*/**/package.json") {
		// Alternatives could take exponential time.
		if slices.ContainsFunc(workspace.Packages, func(glob string) bool {
			return strings.Count(glob, "{") < 4 && doublestar.MatchUnvalidated(path.Join(glob, "package.json"), name)
		}) {
			member, _ := readPackage(f, name)
			found = append(found, member)
		}
	}
	return found
}

// nodeManager says how to call npm, pnpm or yarn.
type nodeManager struct {
	name, cache string
	install     []string
	// each runs the script %s in those members that have it.
	each string
	env  map[string]string
}

func managerOf(f folder, p nodePackage) nodeManager {
	name, release, _ := strings.Cut(p.PackageManager, "@")
	release = capture(`^(\d{1,3}\.\d{1,3}\.\d{1,3})`, release)
	frozen := func(lock, flag string) string { return onlyIf(f.has(lock), flag) }
	const inEach = "npm run %s --workspaces --if-present"
	switch {
	case name == "pnpm" || name == "" && f.has("pnpm-{lock,workspace}.yaml"):
		byLock := map[string]string{"5": "7", "6": "8"}[capture(`lockfileVersion: '?(\d+)`, f.read("pnpm-lock.yaml"))]
		return nodeManager{
			name:  "pnpm",
			cache: "/cache/pnpm",
			each:  "pnpm --recursive --if-present run %s",
			install: []string{
				"npm install --global pnpm@" + cmp.Or(release, byLock, "10"),
				"pnpm install --store-dir /cache/pnpm" + frozen("pnpm-lock.yaml", " --frozen-lockfile"),
			},
		}
	case name != "yarn" && (name != "" || !f.has("yarn.lock")):
		return nodeManager{
			name:    "npm",
			cache:   "/root/.npm",
			each:    inEach,
			install: []string{"npm " + cmp.Or(frozen("{package-lock,npm-shrinkwrap}.json", "ci"), "install")},
		}
	case strings.HasPrefix(release, "1.") || release == "" && !f.has(".yarnrc.yml"):
		return nodeManager{name: "yarn", cache: "/cache/yarn", each: inEach, install: []string{
			"npm install --global --force yarn@" + cmp.Or(release, "1"),
			"yarn install --cache-folder /cache/yarn" + frozen("yarn.lock", " --frozen-lockfile"),
		}}
	}
	return nodeManager{
		name: "yarn", cache: "/root/.yarn/berry/cache", each: "yarn workspaces foreach --all --topological run %s",
		// Plug'n'Play would load packages from the cache, which may be empty when the install is reused.
		env: map[string]string{"YARN_ENABLE_GLOBAL_CACHE": "false"},
		install: []string{
			"command -v corepack || npm install --global --force corepack", "corepack enable",
			"yarn install" + cmp.Or(frozen("yarn.lock", " --immutable"), " --no-immutable"),
		},
	}
}

func nodeJob(f folder) (*job, error) {
	p, err := readPackage(f, "package.json")
	if err != nil {
		return nil, err
	}
	const exact = `(?m)^\s*v?(\d{1,3}(?:\.\d{1,3}){0,2})\b`
	pinned := f.setting(".nvmrc", ".node-version")
	manager := managerOf(f, p)
	workspace := members(f, p)
	release := cmp.Or(capture(exact, pinned), capture(`(?m)^lts/([a-z]{1,20})\s*$`, pinned),
		capture(exact, p.Volta.Node), oldestIn(p.Engines.Node, version{20}), "24")
	j := &job{
		title:      "Node (" + manager.name + ")",
		image:      "node:" + release,
		env:        manager.env,
		caches:     map[string]string{manager.name: manager.cache},
		reachesOut: strings.Contains(p.text+f.text("tsconfig*.json"), "../"),
	}
	install := step{name: "install", run: strings.Join(manager.install, "\n"), downloads: true}
	// A member's program is linked only if its file is there.
	if p.installsAlone() && !f.has("**/binding.gyp") &&
		!slices.ContainsFunc(workspace, func(m nodePackage) bool { return !m.installsAlone() || m.Bin != nil }) &&
		!mentions(f.text("{pnpm-workspace.yaml,.npmrc}"), "inject", "file:", "link:") {
		install.inputs = f.present(onlyIf(workspace != nil, "**/")+"package.json", "package-lock.json",
			"npm-shrinkwrap.json", ".npmrc",
			"pnpm-lock.yaml", "pnpm-workspace.yaml", ".pnpmfile.*", "yarn.lock", ".yarnrc", ".yarnrc.yml", ".yarn",
			"**/*.patch")
	}
	j.steps = append(j.steps, install)
	for _, script := range []string{"build", "lint", "typecheck", "test"} {
		switch {
		case p.has(script) && script == "test":
			addNodeTest(j, p, manager, parseVersion(release))
		case p.has(script):
			j.run(manager.name + " run " + script)
		case slices.ContainsFunc(workspace, func(m nodePackage) bool { return m.has(script) }):
			addInEach(j, manager, script, workspace)
		}
	}
	if len(j.steps) == 1 {
		// With nothing after it, the job would see no other file.
		j.steps[0].inputs = nil
	}
	return j, nil
}

func addInEach(j *job, manager nodeManager, script string, workspace []nodePackage) {
	if !slices.ContainsFunc(workspace, func(m nodePackage) bool { return m.Scripts[script] != "" && !m.has(script) }) {
		j.run(fmt.Sprintf(manager.each, script))
	}
}

// addNodeTest asks the test runners that it knows for JUnit.
func addNodeTest(j *job, p nodePackage, manager nodeManager, node version) {
	script := p.Scripts["test"]
	test := step{run: manager.name + " run test"}
	report := "junit.xml"
	flags := onlyIf(manager.name == "npm", " --")
	switch program, _, _ := strings.Cut(script, " "); {
	case mentions(script, "reporter", "&", ";", "|"):
		report = capture(`[ =](\w[\w/-]*\.xml)\b`, script)
	case program == "vitest":
		test.run += flags + " --reporter=default --reporter=junit --outputFile.junit=junit.xml"
	case program == "jest" && strings.Contains(p.text, `"jest-junit"`):
		test.run += flags + " --reporters=default --reporters=jest-junit"
	case program == "node" &&
		slices.Contains(strings.Fields(script), "--test") && (slices.Equal(node, version{20}) || !node.before(20, 8)):
		test.name = "test"
		test.env = map[string]string{
			"NODE_OPTIONS": "--test-reporter=spec --test-reporter-destination=stdout --test-reporter=junit --test-reporter-destination=junit.xml",
		}
	default:
		report = ""
	}
	j.steps = append(j.steps, test)
	if report != "" {
		j.reports = map[string]string{"junit": report}
	}
}
