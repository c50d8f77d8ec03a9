package starter

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
)

const defaultPython = "3.13"

// oldestPython is the oldest release line on which current tools run.
var oldestPython = version{3, 10}

// pyproject is what the starter reads of a pyproject.toml.
type pyproject struct {
	BuildSystem *struct{} `toml:"build-system"`
	Project     struct {
		Python       string `toml:"requires-python"`
		Dependencies []string
		Extras       map[string][]string `toml:"optional-dependencies"`
	}
	// An item of a group is either a requirement or a table. Only the names of the groups are used.
	Groups map[string][]any `toml:"dependency-groups"`
	Tool   struct {
		UV *struct{ Workspace *struct{} }
	}
}

// pythonProject is a folder with a Python project.
type pythonProject struct {
	folder folder
	config pyproject
	// testCommand runs the project's tests or, if it has none, compiles its files.
	testCommand string
	usesPytest  bool
}

// testDependencies returns the names of those extras or groups that usually hold what tests need.
func testDependencies[T any](byName map[string]T) []string {
	var names []string
	for _, name := range []string{"dev", "test", "tests", "testing"} {
		if _, found := byName[name]; found {
			names = append(names, name)
		}
	}
	return names
}

// pythonJob drafts a job that installs a Python project with uv or pip, and tests it.
func pythonJob(f folder) (*job, error) {
	if !f.has("**/*.py") {
		return nil, nil
	}
	project := pythonProject{folder: f}
	if err := toml.Unmarshal([]byte(f.read("pyproject.toml")), &project.config); err != nil {
		return nil, fmt.Errorf("%q cannot be read: %w", f.path("pyproject.toml"), err)
	}

	manifests := f.readAll("{pyproject.toml,setup.py,setup.cfg,*requirements*.txt,requirements/*.txt}")
	versionFromTag := containsAny(manifests, "setuptools_scm", "setuptools-scm", "hatch-vcs", "uv-dynamic-versioning")
	j := &job{
		image:        "python:" + project.release(),
		git:          f.isRoot() && versionFromTag,
		readsOutside: strings.Contains(manifests, "../"),
	}

	usesUV := f.has("uv.lock") || project.config.Tool.UV != nil
	switch {
	case f.has("manage.py") && !strings.Contains(manifests, "pytest"):
		project.testCommand = "python manage.py test"
	case f.has("**/{test_*,*_test}.py"):
		project.testCommand = "python -m pytest --junitxml junit.xml"
		project.usesPytest = true
		j.reports = map[string]string{"junit": "junit.xml"}
	case usesUV:
		// uv installs the dependencies inside the project, where they are not to be compiled.
		project.testCommand = "python -m compileall -x /.venv/ -q ."
	default:
		project.testCommand = "python -m compileall -q ."
	}

	if usesUV {
		project.addUVSteps(j)
	} else {
		project.addPipSteps(j)
	}
	return j, nil
}

// release returns the version of Python that .python-version names, or else the oldest that the project allows.
func (p pythonProject) release() string {
	const versionLine = `(?m)^\s*(?:cpython[-@])?(3\.\d{1,2}(?:\.\d{1,2})?)\b`
	pinned := capture(versionLine, p.folder.readNearest(".python-version"))
	oldestAllowed := oldestIn(p.config.Project.Python, oldestPython)
	return cmp.Or(pinned, oldestAllowed, defaultPython)
}

func (p pythonProject) addUVSteps(j *job) {
	const cache = "/cache/uv"
	j.title = "Python (uv)"
	j.caches = map[string]string{"uv": cache}

	uv := p.config.Tool.UV
	flags := onlyIf(uv != nil && uv.Workspace != nil, " --all-packages")
	for _, extra := range testDependencies(p.config.Project.Extras) {
		flags += " --extra " + extra
	}
	for _, group := range testDependencies(p.config.Groups) {
		flags += " --group " + group
	}

	hasLock := p.folder.has("uv.lock")
	install := step{
		name:      "install",
		run:       "uv sync --no-install-local" + onlyIf(hasLock, " --frozen") + flags,
		downloads: true,
		// The environment must not link to the cache, which may be empty when this step is reused.
		env:     map[string]string{"UV_CACHE_DIR": cache, "UV_LINK_MODE": "copy"},
		comment: "Only this step uses the cache: uv would reuse its build of your own code after an edit.",
	}
	if p.usesPytest {
		install.run += "\nuv pip install pytest"
	}
	if hasLock {
		install.inputs = p.folder.matchingGlobs("**/pyproject.toml", "uv.lock", "uv.toml", ".python-version")
	}

	j.steps = append(j.steps, step{name: "uv", inputs: []string{}, run: "pip install uv"}, install)
	// The last step downloads too, since `uv run` builds the project, and fetches the build backend for that.
	j.addDownloadStep("uv run" + onlyIf(hasLock, " --locked") + flags + " " + p.testCommand)
}

var (
	usualRequirementFiles = []string{
		"requirements.txt",
		"requirements-dev.txt",
		"requirements_dev.txt",
		"dev-requirements.txt",
		"requirements/dev.txt",
		"requirements-test.txt",
		"requirements_test.txt",
		"test-requirements.txt",
		"requirements/test.txt",
	}
	// localRequirement matches a line of a requirements file that may name another file.
	localRequirement = regexp.MustCompile(`(?m)^\s*(-[ecrf]|--(editable|constraint|requirement|find-links)|` +
		`\.|[\w.-]+/|\S+\.(whl|gz|zip)\s*$|.*file:).*`)
)

func (p pythonProject) addPipSteps(j *job) {
	j.title = "Python (pip)"
	j.caches = map[string]string{"pip": "/root/.cache/pip"}

	p.addRequirementsStep(j)

	extras := testDependencies(p.config.Project.Extras)
	if len(extras) > 0 {
		j.addDownloadStep("pip install --editable '.[" + strings.Join(extras, ",") + "]'")
	} else if p.isInstallable() {
		j.addDownloadStep("pip install --editable .")
	}

	if groups := testDependencies(p.config.Groups); len(groups) > 0 {
		// The pip of older images knows no groups.
		j.addDownloadStep("pip install 'pip>=25.1' && pip install --group " + strings.Join(groups, " --group "))
	}
	j.addStep(p.testCommand)
}

// isInstallable reports whether the project is a package for pip to install, and not just a folder of scripts.
func (p pythonProject) isInstallable() bool {
	if p.config.BuildSystem != nil || len(p.config.Project.Dependencies) > 0 || p.folder.has("setup.py") {
		return true
	}
	return p.folder.has("pyproject.toml") && p.folder.has("src/*/__init__.py")
}

// addRequirementsStep adds a step that installs the requirements files and pytest, if the project has any of them.
func (p pythonProject) addRequirementsStep(j *job) {
	var files []string
	arguments := ""
	for _, name := range usualRequirementFiles {
		if p.folder.has(name) {
			files = append(files, name)
			arguments += " -r " + name
		}
	}
	if p.usesPytest {
		arguments += " pytest"
	}
	if arguments == "" {
		return
	}

	install := step{name: "install", run: "pip install" + arguments, downloads: true}
	if p.areSelfContained(files) {
		install.inputs = append([]string{}, p.folder.matchingGlobs(files...)...)
	}
	j.steps = append(j.steps, install)
}

// areSelfContained reports whether requirements files name no file but one another.
func (p pythonProject) areSelfContained(files []string) bool {
	for _, name := range files {
		// A file in a subfolder names other files relative to that subfolder.
		inSubfolder := strings.Contains(name, "/")
		for _, line := range localRequirement.FindAllString(p.folder.read(name), -1) {
			included := strings.TrimSpace(strings.TrimPrefix(line, "-r"))
			if inSubfolder || !slices.Contains(files, included) {
				return false
			}
		}
	}
	return true
}
