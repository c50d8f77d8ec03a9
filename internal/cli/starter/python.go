package starter

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
)

// pyproject is a pyproject.toml.
type pyproject struct {
	BuildSystem *struct{} `toml:"build-system"`
	Project     struct {
		Python       string `toml:"requires-python"`
		Dependencies []string
		Extras       map[string][]string `toml:"optional-dependencies"`
	}
	// An item of a group is a requirement or a table.
	Groups map[string][]any `toml:"dependency-groups"`
	Tool   struct {
		UV *struct{ Workspace *struct{} }
	}
}

// forTests returns those of the usual names for what tests need that are keys of the map.
func forTests[T any](named map[string]T) []string {
	return slices.DeleteFunc([]string{"dev", "test", "tests", "testing"}, func(name string) bool {
		_, found := named[name]
		return !found
	})
}

func pythonJob(f folder) (*job, error) {
	if !f.has("**/*.py") {
		return nil, nil
	}
	var p pyproject
	manifest := f.read("pyproject.toml")
	if err := toml.Unmarshal([]byte(manifest), &p); err != nil {
		return nil, fmt.Errorf("%q cannot be read: %w", f.path("pyproject.toml"), err)
	}
	declared := f.text("{pyproject.toml,setup.py,setup.cfg,*requirements*.txt,requirements/*.txt}")
	release := cmp.Or(capture(`(?m)^\s*(?:cpython[-@])?(3\.\d{1,2}(?:\.\d{1,2})?)\b`, f.setting(".python-version")),
		oldestIn(p.Project.Python, version{3, 10}), "3.13")
	j := &job{
		image: "python:" + release, reachesOut: strings.Contains(declared, "../"),
		git: f.dir == "." &&
			mentions(declared, "setuptools_scm", "setuptools-scm", "hatch-vcs", "uv-dynamic-versioning"),
	}
	test := "python -m compileall -q ."
	withPytest := false
	if f.has("manage.py") && !strings.Contains(declared, "pytest") {
		test = "python manage.py test"
	} else if f.has("**/{test_*,*_test}.py") {
		test = "python -m pytest --junitxml junit.xml"
		j.reports = map[string]string{"junit": "junit.xml"}
		withPytest = true
	}
	if f.has("uv.lock") || p.Tool.UV != nil {
		// There the dependencies are inside the project.
		test = strings.Replace(test, "compileall", "compileall -x /.venv/", 1)
		useUV(j, f, p, test, withPytest)
	} else {
		usePip(j, f, p, test, withPytest)
	}
	return j, nil
}

func useUV(j *job, f folder, p pyproject, test string, withPytest bool) {
	const cache = "/cache/uv"
	j.title = "Python (uv)"
	j.caches = map[string]string{"uv": cache}
	flags := onlyIf(p.Tool.UV != nil && p.Tool.UV.Workspace != nil, " --all-packages")
	for _, extra := range forTests(p.Project.Extras) {
		flags += " --extra " + extra
	}
	for _, group := range forTests(p.Groups) {
		flags += " --group " + group
	}
	pinned := f.has("uv.lock")
	install := step{
		name: "install",
		run: "uv sync --no-install-local" + onlyIf(pinned, " --frozen") + flags + onlyIf(withPytest,
			"\nuv pip install pytest"),
		downloads: true,
		// The environment must not link to a cache, which may be empty when the install is reused.
		env:    map[string]string{"UV_CACHE_DIR": cache, "UV_LINK_MODE": "copy"},
		remark: "Only this step uses the cache: uv would reuse its build of your own code after an edit.",
	}
	if pinned {
		install.inputs = f.present("**/pyproject.toml", "uv.lock", "uv.toml", ".python-version")
	}
	j.steps = append(j.steps, step{name: "uv", inputs: []string{}, run: "pip install uv"}, install)
	// It builds the project, for which it fetches the build backend.
	j.download("uv run" + onlyIf(pinned, " --locked") + flags + " " + test)
}

var (
	requirementFiles = []string{
		"requirements.txt", "requirements-dev.txt", "requirements_dev.txt", "dev-requirements.txt",
		"requirements/dev.txt",
		"requirements-test.txt", "requirements_test.txt", "test-requirements.txt", "requirements/test.txt",
	}
	// localRequirement matches a line that may name another file.
	localRequirement = regexp.MustCompile(`(?m)^\s*(-[ecrf]|--(editable|constraint|requirement|find-links)|\.|[\w.-]+/|\S+\.(whl|gz|zip)\s*$|.*file:).*`)
)

func usePip(j *job, f folder, p pyproject, test string, withPytest bool) {
	j.title = "Python (pip)"
	j.caches = map[string]string{"pip": "/root/.cache/pip"}
	files := slices.DeleteFunc(slices.Clone(requirementFiles), func(name string) bool { return !f.has(name) })
	install := step{name: "install", inputs: append([]string{}, f.present(files...)...), downloads: true}
	for _, name := range files {
		install.run += " -r " + name
		for _, line := range localRequirement.FindAllString(f.read(name), -1) {
			if strings.Contains(name, "/") ||
				!slices.Contains(files, strings.TrimSpace(strings.TrimPrefix(line, "-r"))) {
				install.inputs = nil
			}
		}
	}
	install.run += onlyIf(withPytest, " pytest")
	if install.run != "" {
		install.run = "pip install" + install.run
		j.steps = append(j.steps, install)
	}
	extras := forTests(p.Project.Extras)
	if p.BuildSystem != nil || f.has("setup.py") ||
		len(p.Project.Dependencies)+len(extras) > 0 || f.has("pyproject.toml") && f.has("src/*/__init__.py") {
		target := "."
		if len(extras) > 0 {
			target = "'.[" + strings.Join(extras, ",") + "]'"
		}
		j.download("pip install --editable " + target)
	}
	if groups := forTests(p.Groups); len(groups) > 0 {
		// The pip of older images knows no groups.
		j.download("pip install 'pip>=25.1' && pip install --group " + strings.Join(groups, " --group "))
	}
	j.run(test)
}
