package starter

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

const defaultNode = "24"

// oldestNode is the oldest release line on which current tools run.
var oldestNode = version{20}

// installFiles lists the globs of the files, beside package.json, that a package manager reads during an install.
var installFiles = []string{
	"package-lock.json", "npm-shrinkwrap.json", ".npmrc",
	"pnpm-lock.yaml", "pnpm-workspace.yaml", ".pnpmfile.*",
	"yarn.lock", ".yarnrc", ".yarnrc.yml", ".yarn",
	"**/*.patch",
}

// nodeProject is a folder with a package.json.
type nodeProject struct {
	folder folder
	root   nodePackage
	// members is nil unless the folder is the root of a workspace.
	members []nodePackage
	manager nodeManager
	// release is the tag of the image of Node.
	release string
}

// nodeJob drafts a job that installs a package or workspace, and runs its usual scripts.
func nodeJob(f folder) (*job, error) {
	root, err := readPackage(f, "package.json")
	if err != nil {
		return nil, err
	}
	project := nodeProject{
		folder:  f,
		root:    root,
		members: workspaceMembers(f, root),
		manager: managerOf(f, root),
		release: nodeRelease(f, root),
	}

	manager := project.manager
	j := &job{
		title:        "Node (" + manager.name + ")",
		image:        "node:" + project.release,
		env:          manager.env,
		caches:       map[string]string{manager.name: manager.cache},
		readsOutside: strings.Contains(root.text+f.readAll("tsconfig*.json"), "../"),
		steps:        []step{{name: "install", run: strings.Join(manager.installCommands, "\n"), downloads: true}},
	}
	for _, script := range []string{"build", "lint", "typecheck", "test"} {
		project.addScript(j, script)
	}

	// If the install is the only step, it gets no inputs, or the job would see no other file.
	if len(j.steps) > 1 {
		j.steps[0].inputs = project.installInputs()
	}
	return j, nil
}

// nodeRelease returns the release of Node that a version manager's setting names, or else the oldest that the package
// allows.
func nodeRelease(f folder, root nodePackage) string {
	const versionLine = `(?m)^\s*v?(\d{1,3}(?:\.\d{1,3}){0,2})\b`
	versionFile := f.readNearest(".nvmrc", ".node-version")

	byNumber := capture(versionLine, versionFile)
	byCodename := capture(`(?m)^lts/([a-z]{1,20})\s*$`, versionFile)
	byVolta := capture(versionLine, root.Volta.Node)
	oldestAllowed := oldestIn(root.Engines.Node, oldestNode)
	return cmp.Or(byNumber, byCodename, byVolta, oldestAllowed, defaultNode)
}

// installInputs returns the globs of the files that the install needs, or nil if it may need any file.
func (p nodeProject) installInputs() []string {
	// A binding.gyp has native code compiled during the install.
	if p.root.installReadsSource() || p.folder.has("**/binding.gyp") {
		return nil
	}
	for _, member := range p.members {
		// The install links a member's program only if the program's file is there.
		if member.installReadsSource() || member.Bin != nil {
			return nil
		}
	}
	if containsAny(p.folder.readAll("{pnpm-workspace.yaml,.npmrc}"), "inject", "file:", "link:") {
		return nil
	}

	manifests := "package.json"
	if p.members != nil {
		manifests = "**/package.json"
	}
	return p.folder.matchingGlobs(slices.Concat([]string{manifests}, installFiles)...)
}

// addScript adds a step for a script of the root package or, if that has none, of the members that have it.
func (p nodeProject) addScript(j *job, script string) {
	switch {
	case p.root.hasScript(script) && script == "test":
		p.addTest(j)
	case p.root.hasScript(script):
		j.addStep(p.manager.name + " run " + script)
	case p.canRunInMembers(script):
		j.addStep(fmt.Sprintf(p.manager.runInMembers, script))
	}
}

// canRunInMembers reports whether some member has a script, and none has a placeholder for it, which would fail.
func (p nodeProject) canRunInMembers(script string) bool {
	found := false
	for _, member := range p.members {
		if member.hasPlaceholder(script) {
			return false
		}
		found = found || member.hasScript(script)
	}
	return found
}

// addTest adds a step for the test script, and asks the test runners that it knows for a JUnit report.
func (p nodeProject) addTest(j *job) {
	script := p.root.Scripts["test"]
	program, _, _ := strings.Cut(script, " ")
	test := step{run: p.manager.name + " run test"}
	// npm passes flags on to a script only after "--".
	separator := onlyIf(p.manager.name == "npm", " --")

	report := "junit.xml"
	switch {
	case containsAny(script, "reporter", "&", ";", "|"):
		// A script that picks its own reporter, or has several commands, gets no flags. It may name its report.
		report = capture(`[ =](\w[\w/-]*\.xml)\b`, script)
	case program == "vitest":
		test.run += separator + " --reporter=default --reporter=junit --outputFile.junit=junit.xml"
	case program == "jest" && strings.Contains(p.root.text, `"jest-junit"`):
		test.run += separator + " --reporters=default --reporters=jest-junit"
	case program == "node" && slices.Contains(strings.Fields(script), "--test") && hasJUnitReporter(p.release):
		const options = "--test-reporter=spec --test-reporter-destination=stdout " +
			"--test-reporter=junit --test-reporter-destination=junit.xml"
		test.name = "test"
		test.env = map[string]string{"NODE_OPTIONS": options}
	default:
		report = ""
	}

	j.steps = append(j.steps, test)
	if report != "" {
		j.reports = map[string]string{"junit": report}
	}
}

// hasJUnitReporter reports whether a release of Node can write JUnit, which came with 20.8. The tag 20 stands for the
// latest release of that line.
func hasJUnitReporter(release string) bool {
	v := parseVersion(release)
	return slices.Equal(v, version{20}) || !v.before(20, 8)
}
