// Package starter writes the first pipeline of a repository, for `ingot init`. It recognizes projects by their files,
// and drafts a job for each. Every kind of project has an entry in projectKinds, and a file with its function.
package starter

import (
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"
)

// SchemaFile is the file, beside the pipeline, in which the pipeline tells editors to find its schema.
const SchemaFile = "ingot.schema.json"

// Draft is a pipeline, with what its author should be told about it.
type Draft struct {
	Text []byte
	// Found names each project that has a job, as in "Node (pnpm) in web".
	Found []string
	// Skipped says which projects have no job, and why.
	Skipped []error
}

// projectKind is a language or build tool that the starter recognizes.
type projectKind struct {
	name string
	// marker is the glob of the files that make a folder such a project.
	marker string
	// draftJob returns the job for a folder with a marker, or nil if the folder is no such project after all.
	draftJob func(folder) (*job, error)
	// nests is true if a project of this kind does not include the projects of the same kind below it.
	nests bool
}

var projectKinds = []projectKind{
	{name: "go", marker: "go.{mod,work}", draftJob: goJob},
	{name: "node", marker: "package.json", draftJob: nodeJob},
	{name: "python", marker: "{pyproject.toml,setup.py,requirements.txt}", draftJob: pythonJob},
	{name: "rust", marker: "Cargo.toml", draftJob: rustJob},
	{name: "maven", marker: "pom.xml", draftJob: mavenJob},
	{name: "gradle", marker: "{build,settings}.gradle{,.kts}", draftJob: gradleJob},
	{name: "dotnet", marker: "*.{sln,slnx,csproj,fsproj,vbproj}", draftJob: dotnetJob},
	{name: "image", marker: "{Dockerfile,Containerfile}", draftJob: imageJob, nests: true},
}

var (
	// plainPath matches a path that has no special meaning in a glob, in an expression or among a program's flags. Such
	// a path does not end in a space, which a glob would lose.
	plainPath = regexp.MustCompile(`^[\pL\pN_@]( *[\pL\pN_@./+-])*$`)
	// notInJobName matches the characters of a folder's name that become a hyphen in its job's name.
	notInJobName = regexp.MustCompile(`[^A-Za-z0-9_]+`)
)

// Write drafts a pipeline for the projects in files. The paths list the source, which is the part of files that a job
// would see.
func Write(files fs.FS, paths []string) Draft {
	var found discovery
	folders := candidateFolders(files, paths)
	for _, kind := range projectKinds {
		found.addProjects(kind, folders)
	}

	draft := Draft{Skipped: found.skipped}
	for _, j := range found.jobs {
		j.inputs = inputsOf(j, found.jobs)
		title := j.title
		if !j.folder.isRoot() {
			title += " in " + j.folder.dir
		}
		draft.Found = append(draft.Found, title)
	}
	draft.Text = render(found.jobs)
	return draft
}

// discovery collects the jobs of the projects that are found, and the reasons why other projects get none.
type discovery struct {
	jobs    []*job
	skipped []error
}

// addProjects adds a job for each project of a kind. The list has each folder after the folders above it.
func (d *discovery) addProjects(kind projectKind, folders []folder) {
	var projectDirs []string
	for _, f := range folders {
		isPartOfProject := slices.ContainsFunc(projectDirs, func(dir string) bool { return within(f.dir, dir) })
		if isPartOfProject && !kind.nests || !f.has(kind.marker) {
			continue
		}
		if !f.isRoot() && !plainPath.MatchString(f.dir) {
			d.skipped = append(d.skipped, fmt.Errorf("the name of the folder %q has special characters", f.dir))
			continue
		}

		j, err := kind.draftJob(f)
		if err != nil {
			// The folders below the project are skipped too, since its parts cannot be built on their own.
			d.skipped = append(d.skipped, err)
			projectDirs = append(projectDirs, f.dir)
			continue
		}
		if j == nil {
			continue
		}
		j.folder = f
		j.name = d.freeName(kind, f.dir)
		d.jobs = append(d.jobs, j)
		projectDirs = append(projectDirs, f.dir)
	}
}

// freeName returns a name that no job has yet. A job is named after its kind at the root, and after its folder
// elsewhere. If those names are taken, it gets the name of its kind with a number.
func (d *discovery) freeName(kind projectKind, dir string) string {
	folderName := strings.Trim(notInJobName.ReplaceAllString(dir, "-"), "-")
	var preferred []string
	switch {
	case folderName == "" || strings.HasPrefix(folderName, "x-"):
		// A pipeline reserves the prefix "x-" for keys that it ignores.
		preferred = []string{kind.name}
	case kind.nests:
		preferred = []string{folderName + "-" + kind.name}
	default:
		preferred = []string{folderName, folderName + "-" + kind.name}
	}

	for _, name := range preferred {
		if !d.hasJob(name) {
			return name
		}
	}
	for number := len(preferred) + 1; ; number++ {
		name := fmt.Sprintf("%s-%d", kind.name, number)
		if !d.hasJob(name) {
			return name
		}
	}
}

func (d *discovery) hasJob(name string) bool {
	return slices.ContainsFunc(d.jobs, func(j *job) bool { return j.name == name })
}

// rarelyRead is the glob of the files that no compiler or test is likely to open, unless a manifest names them.
const rarelyRead = "{*.md,LICENSE*,COPYING*,NOTICE*,Makefile,Dockerfile,Containerfile,Jenkinsfile,ingot.*," +
	"docs/**/*.md,.github/**,.gitlab-ci.yml,.dockerignore,.editorconfig,.java-version,.idea/**,.vscode/**," +
	".gitattributes,**/.gitignore}"

// inputsOf returns the globs of a job's inputs, or nil if the job is to see all files. It leaves out only files that
// are known to be of no use to the job, since a missing file would fail the user's first run.
func inputsOf(j *job, allJobs []*job) []string {
	if j.build != nil || j.readsOutside {
		return nil
	}
	if usualFilesSuffice(j, allJobs) {
		return j.folder.matchingGlobs(j.usualFiles...)
	}
	if j.folder.isRoot() {
		return nil
	}
	return []string{j.folder.dir}
}

// usualFilesSuffice reports whether each file in a job's folder is one of its usual files, or is of no use to it.
func usualFilesSuffice(j *job, allJobs []*job) bool {
	if len(j.usualFiles) == 0 {
		return false
	}
	for _, name := range j.folder.names {
		if !matches(name, j.usualFiles...) && !isUnused(j, name, allJobs) {
			return false
		}
	}
	return true
}

// isUnused reports whether a file in a job's folder is rarely read, or belongs to another project below that folder.
// In either case, the job's manifest must not name the file or that project.
func isUnused(j *job, name string, allJobs []*job) bool {
	inManifest := func(name string) bool { return strings.Contains(j.manifest, path.Base(name)) }
	if matches(name, rarelyRead) && !inManifest(name) {
		return true
	}
	for _, other := range allJobs {
		otherDir := other.folder.dir
		if !within(j.folder.dir, otherDir) && within(j.folder.path(name), otherDir) && !inManifest(otherDir) {
			return true
		}
	}
	return false
}
