// Package starter writes the first pipeline of a project, from the files that it finds there.
package starter

import (
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"
)

// SchemaFile is where a pipeline tells editors to find its schema, from its own folder.
const SchemaFile = "ingot.schema.json"

// Draft is a pipeline, and what its author should be told.
type Draft struct {
	Text []byte
	// Found names what has a job, as in "Node (pnpm) in web".
	Found []string
	// Skipped says what has none, and why.
	Skipped []error
}

// kind is a sort of project.
type kind struct {
	name string
	// marker is the glob of the files that make a folder such a project.
	marker string
	// draft returns nil for a folder that is none after all.
	draft func(folder) (*job, error)
	// nests is true where a project does not cover those in the folders below it.
	nests bool
}

var kinds = []kind{
	{name: "go", marker: "go.{mod,work}", draft: goJob},
	{name: "node", marker: "package.json", draft: nodeJob},
	{name: "python", marker: "{pyproject.toml,setup.py,requirements.txt}", draft: pythonJob},
	{name: "rust", marker: "Cargo.toml", draft: rustJob},
	{name: "maven", marker: "pom.xml", draft: mavenJob},
	{name: "gradle", marker: "{build,settings}.gradle{,.kts}", draft: gradleJob},
	{name: "dotnet", marker: "*.{sln,slnx,csproj,fsproj,vbproj}", draft: dotnetJob},
	{name: "image", marker: "{Dockerfile,Containerfile}", draft: imageJob, nests: true},
}

// deepest is how many folders down a project is looked for.
const deepest = 2

var (
	// foreign matches the folders whose projects are not this one's own.
	foreign = regexp.MustCompile(`(^|/)(\.[^/]+|node_modules|vendor|third[-_]party|venv|testdata|(__)?fixtures(__)?|examples?|samples?|templates?|docs?)(/|$)`)
	// plainPath matches what means nothing more to a glob, an expression or a program's flags. A glob loses spaces at its end.
	plainPath = regexp.MustCompile(`^[\pL\pN_@]( *[\pL\pN_@./+-])*$`)
	notInName = regexp.MustCompile(`[^A-Za-z0-9_]+`)
)

// Write drafts a pipeline. paths lists the source, which is all that a job would see of files.
func Write(files fs.FS, paths []string) (draft Draft) {
	folders := foldersOf(files, paths)
	var jobs []*job
	for _, k := range kinds {
		var covered []string
		for _, f := range folders {
			if !f.has(k.marker) ||
				!k.nests && slices.ContainsFunc(covered, func(dir string) bool { return within(f.dir, dir) }) {
				continue
			}
			if f.dir != "." && !plainPath.MatchString(f.dir) {
				draft.Skipped = append(draft.Skipped,
					fmt.Errorf("the name of the folder %q has special characters", f.dir))
			} else if j, err := k.draft(f); err != nil {
				// Its parts cannot be built on their own.
				draft.Skipped = append(draft.Skipped, err)
				covered = append(covered, f.dir)
			} else if j != nil {
				j.folder = f
				j.name = freeName(jobs, k, f.dir)
				jobs = append(jobs, j)
				covered = append(covered, f.dir)
			}
		}
	}
	for _, j := range jobs {
		if j.folder.dir != "." {
			j.title += " in " + j.folder.dir
		}
		j.inputs = inputsOf(j, jobs)
		draft.Found = append(draft.Found, j.title)
	}
	draft.Text = render(jobs)
	return draft
}

// freeName calls a job after its kind at the root, and after its folder elsewhere.
func freeName(jobs []*job, k kind, dir string) string {
	base := strings.Trim(notInName.ReplaceAllString(dir, "-"), "-")
	candidates := []string{base, base + "-" + k.name}
	if base == "" || strings.HasPrefix(base, "x-") {
		candidates = []string{k.name}
	} else if k.nests {
		candidates = candidates[1:]
	}
	for i := 0; ; i++ {
		name := fmt.Sprint(k.name, "-", i+1)
		if i < len(candidates) {
			name = candidates[i]
		}
		if !slices.ContainsFunc(jobs, func(j *job) bool { return j.name == name }) {
			return name
		}
	}
}

// unread matches the files that no compiler or test is likely to open, unless a manifest names them.
const unread = "{*.md,LICENSE*,COPYING*,NOTICE*,Makefile,Dockerfile,Containerfile,Jenkinsfile,ingot.*,docs/**/*.md," +
	".github/**,.gitlab-ci.yml,.dockerignore,.editorconfig,.java-version,.idea/**,.vscode/**,.gitattributes,**/.gitignore}"

// inputsOf leaves out only what is known to be of no use to a job, as a file that is missing fails the first run.
func inputsOf(j *job, all []*job) []string {
	f := j.folder
	if j.build != nil || j.reachesOut {
		return nil
	}
	named := func(name string) bool { return strings.Contains(j.manifest, path.Base(name)) }
	accounted := func(name string) bool {
		return matches(name, j.reads...) ||
			matches(name, unread) && !named(name) || slices.ContainsFunc(all, func(other *job) bool {
			return !within(f.dir, other.folder.dir) &&
				within(f.path(name), other.folder.dir) && !named(other.folder.dir)
		})
	}
	if len(j.reads) > 0 && !slices.ContainsFunc(f.names, func(name string) bool { return !accounted(name) }) {
		return f.present(j.reads...)
	} else if f.dir != "." {
		return []string{f.dir}
	}
	return nil
}
