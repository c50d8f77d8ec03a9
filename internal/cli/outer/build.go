// Package outer knows the CI systems that Ingot can run inside. It reads a build from a system's variables, writes
// the system's log commands, and keeps all other output from being taken for such commands.
package outer

import (
	"path/filepath"
	"strconv"
	"strings"
)

// System is a CI system, by the name that people know it under.
type System string

// The systems.
const (
	GitHub  System = "GitHub Actions"
	GitLab  System = "GitLab CI"
	Azure   System = "Azure Pipelines"
	Jenkins System = "Jenkins"
)

// Event is what started a build. Its values are those of `event.name` in a pipeline.
type Event string

// The events. Manual stands for every event that has no name of its own here.
const (
	Push        Event = "push"
	Tag         Event = "tag"
	PullRequest Event = "pull_request"
	Schedule    Event = "schedule"
	Manual      Event = "manual"
)

// Env returns the value of a variable, as os.Getenv does.
type Env func(name string) string

// Build is one job of an outer system.
type Build struct {
	System System
	// ID tells the job from earlier jobs in the same workspace.
	ID string
	// Workspace is the folder that the system checks out into, with symbolic links resolved.
	Workspace string
	// Commit is the commit that the system checks out by default. It is empty if the system does not name it.
	Commit string
	Event  Event
	Branch string
	Tag    string
	// Schedule is the name of the schedule that started the build, if any.
	Schedule string
	// Before is the commit that the branch held before a push. It is empty for a new branch.
	Before string
	// Pull is set exactly if the event is PullRequest.
	Pull *Pull
	// summaryPath is the file of GitHub's summary, or the folder for Azure's. It is empty for other systems.
	summaryPath string
}

// Pull is a pull request, or anything else that may run the code of one.
type Pull struct {
	Number int
	// Fork is true if the code comes from another repository, and also where the system does not say.
	Fork bool
	// Target is the branch that the pull request would be merged into.
	Target string
	// Base is a commit of the Target, if one is known.
	Base string
	// Head is the last commit of the pull request, if it is known.
	Head string
	// Indirect is true where the build's Commit does not have the changes of the pull request.
	Indirect bool
}

// systems lists how each system is recognized and read.
var systems = []struct {
	// workspace returns the system's checkout folder, and whether this process runs inside the system.
	workspace func(Env) (dir string, inside bool)
	read      func(Env) Build
}{
	{githubWorkspace, readGitHub},
	{gitlabWorkspace, readGitLab},
	{azureWorkspace, readAzure},
	{jenkinsWorkspace, readJenkins},
}

// Present reports whether some system may be reading this process's output.
func Present(env Env) bool {
	for _, system := range systems {
		if _, inside := system.workspace(env); inside {
			return true
		}
	}
	return false
}

// Find returns the build whose workspace holds a folder, or nil. The caller has resolved the folder's symbolic links.
func Find(env Env, dir string) *Build {
	for _, system := range systems {
		workspace, inside := system.workspace(env)
		if !inside || !filepath.IsAbs(workspace) {
			continue
		}
		workspace, err := filepath.EvalSymlinks(workspace)
		if err != nil || !contains(workspace, dir) {
			continue
		}

		build := system.read(env)
		build.Workspace = workspace
		build.readMergeQueue()
		build.normalize()
		return &build
	}
	return nil
}

// contains reports whether dir is the workspace or lies below it.
func contains(workspace, dir string) bool {
	relative, err := filepath.Rel(workspace, dir)
	return err == nil && filepath.IsLocal(relative)
}

// setRef sets the branch, tag or pull request from the full name of a ref.
func (b *Build) setRef(ref string) {
	if name, ok := strings.CutPrefix(ref, "refs/heads/"); ok {
		b.Branch = name
	} else if name, ok := strings.CutPrefix(ref, "refs/tags/"); ok {
		b.Tag = name
	} else if strings.HasPrefix(ref, "refs/pull/") || strings.HasPrefix(ref, "refs/merge-requests/") {
		// The ref does not say where the code comes from, so it counts as a fork's.
		b.Pull = &Pull{Number: parseNumber(strings.Split(ref, "/")[2]), Fork: true}
	}
}

// queuePrefix starts the name of a branch of GitHub's merge queue, which any system may build. The rest of the name
// is TARGET/pr-NUMBER-COMMIT.
const queuePrefix = "gh-readonly-queue/"

// readMergeQueue makes the build of a merge queue's branch the build of a pull request.
func (b *Build) readMergeQueue() {
	queued, isQueued := strings.CutPrefix(b.Branch, queuePrefix)
	if !isQueued {
		return
	}
	if b.Pull == nil {
		b.Pull = &Pull{}
	}
	if i := strings.LastIndex(queued, "/pr-"); i >= 0 {
		digits, _, _ := strings.Cut(queued[i+len("/pr-"):], "-")
		b.Pull.Target = queued[:i]
		b.Pull.Number = parseNumber(digits)
	}
}

// normalize decides the event in the same way for all systems, and clears the fields that do not belong to it.
func (b *Build) normalize() {
	switch {
	case b.Pull != nil:
		b.Event = PullRequest
		b.Branch = ""
		b.Tag = ""
	case b.Event == Push && b.Tag != "":
		b.Event = Tag
	}

	if b.Tag != "" {
		b.Branch = ""
	}
	if b.Event != Schedule {
		b.Schedule = ""
	}
	// For a new branch, systems give a commit ID of zeros.
	if b.Event != Push || strings.Trim(b.Before, "0") == "" {
		b.Before = ""
	}
}

// eventNamed returns the event for a name that GitHub or GitLab gives it.
func eventNamed(name string) Event {
	switch name {
	case "push":
		return Push
	case "schedule":
		return Schedule
	}
	return Manual
}

// FetchFix tells the user how to make the system fetch the whole history of the repository.
func (s System) FetchFix() string {
	switch s {
	case GitHub:
		return "give actions/checkout `fetch-depth: 0`"
	case GitLab:
		return "set the variable `GIT_DEPTH: 0`"
	case Azure:
		return "give the checkout step `fetchDepth: 0`"
	}
	return "turn off the shallow clone, and have the checkout fetch the target branch"
}

func isTrue(value string) bool { return strings.EqualFold(value, "true") }

// parseNumber returns the number of a pull request, or 0 if the text is no such number.
func parseNumber(text string) int {
	number, _ := strconv.Atoi(text)
	return max(number, 0)
}

// mayBeFork reports whether the repository that code comes from is unknown, or differs from the one it goes to.
func mayBeFork(source, target string) bool { return source == "" || source != target }
