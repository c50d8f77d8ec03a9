// Package outer knows the CI systems that Ingot can run inside: what their variables
// say of a build, and which text in a log they take for a command.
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

// Event is what started a build, as a pipeline's `event.name` has it.
type Event string

// The events. Manual stands for all that is none of the others.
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
	// ID tells the job from earlier ones in the same folder.
	ID string
	// Workspace is the folder that the system checks out into. It has no links in it.
	Workspace string
	// Commit is what the system checks out unless it is told otherwise. It may be unknown.
	Commit                string
	Event                 Event
	Branch, Tag, Schedule string
	// Before is what the branch held before a push. It is empty for a new one.
	Before string
	// Pull is set exactly if the event is PullRequest.
	Pull *Pull
	// summary is the file of GitHub's summary, or the folder for Azure's.
	summary string
}

// Pull is a pull request, or anything else that may run the code of one.
type Pull struct {
	Number int
	// Fork is also true where the system does not say.
	Fork bool
	// Target is the branch that it would be merged into, and Base a commit of that, if known.
	Target, Base string
	// Head is its last commit, if known.
	Head string
	// Indirect is true where the build's Commit does not have its changes.
	Indirect bool
}

var systems = []struct {
	// workspace returns false outside the system.
	workspace func(Env) (string, bool)
	read      func(Env) Build
}{
	{githubWorkspace, readGitHub}, {gitlabWorkspace, readGitLab}, {azureWorkspace, readAzure},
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

// Find returns the build whose workspace holds a folder, or nil. The folder has no links in it.
func Find(env Env, dir string) *Build {
	for _, system := range systems {
		workspace, inside := system.workspace(env)
		if !inside || !filepath.IsAbs(workspace) {
			continue
		}
		workspace, err := filepath.EvalSymlinks(workspace)
		if below, relErr := filepath.Rel(workspace, dir); err != nil || relErr != nil || !filepath.IsLocal(below) {
			continue
		}
		b := system.read(env)
		b.Workspace = workspace
		b.settle()
		return &b
	}
	return nil
}

// setRef takes the full name of a ref.
func (b *Build) setRef(ref string) {
	if name, ok := strings.CutPrefix(ref, "refs/heads/"); ok {
		b.Branch = name
	} else if name, ok := strings.CutPrefix(ref, "refs/tags/"); ok {
		b.Tag = name
	} else if strings.HasPrefix(ref, "refs/pull/") || strings.HasPrefix(ref, "refs/merge-requests/") {
		b.Pull = &Pull{Number: number(strings.Split(ref, "/")[2]), Fork: true}
	}
}

// queuePrefix, then TARGET/pr-NUMBER-COMMIT, names a branch of GitHub's merge queue, which any system may build.
const queuePrefix = "gh-readonly-queue/"

// settle applies what holds for all systems.
func (b *Build) settle() {
	if queued, ok := strings.CutPrefix(b.Branch, queuePrefix); ok {
		if b.Pull == nil {
			b.Pull = &Pull{}
		}
		if i := strings.LastIndex(queued, "/pr-"); i >= 0 {
			digits, _, _ := strings.Cut(queued[i+len("/pr-"):], "-")
			b.Pull.Target = queued[:i]
			b.Pull.Number = number(digits)
		}
	}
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
	if b.Event != Push || strings.Trim(b.Before, "0") == "" {
		b.Before = ""
	}
}

// FetchFix says how a system is made to fetch the history.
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

// number is 0 for what is none.
func number(text string) int {
	n, _ := strconv.Atoi(text)
	return max(n, 0)
}

// differ reports whether two names of a repository are not known to be the same.
func differ(a, b string) bool { return a == "" || a != b }
