package pipeline

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// globs returns clean patterns, and never nil: `inputs: []` differs from no inputs.
func (d *decoder) globs(n *node, what string) []Text {
	globs := []Text{}
	if n.kind == mapNode {
		d.wrongType(n, what, "a list of paths or globs", "")
		return globs
	}
	items := list(n)
	for _, item := range items {
		text, ok := d.word(item, "a path in "+what)
		if !ok {
			continue
		}
		if clean, problem := cleanGlob(text, what); problem != nil {
			d.fail(item.pos, problem.Message, problem.Fix)
		} else {
			globs = append(globs, Text{clean, item.pos})
		}
	}
	if len(globs) > 0 &&
		len(globs) == len(items) && !slices.ContainsFunc(globs, func(g Text) bool { return g.Value[0] != '!' }) {
		d.fail(n.pos, what+" only excludes files, so it selects none", `start the list with "**"`)
	}
	return globs
}

func cleanGlob(text, what string) (string, *Problem) {
	pattern, negated := strings.CutPrefix(text, "!")
	clean, problem := cleanPath(pattern, what)
	switch {
	case problem != nil:
		return "", problem
	case pattern == "" || !doublestar.ValidatePattern(clean):
		return "", &Problem{
			Message: fmt.Sprintf("%q is not a valid glob", text),
			Fix:     `close each [ and {, or put \ before it`,
		}
	case hasTooManyAlternatives(clean):
		return "", &Problem{
			Message: fmt.Sprintf("this glob has more than %d alternatives", maxAlternatives),
			Fix:     "use fewer {a,b} groups, or fewer ** inside names",
		}
	case negated:
		return "!" + clean, nil
	}
	return clean, nil
}

func cleanPath(text, what string) (string, *Problem) {
	switch clean := path.Clean(text); {
	case path.IsAbs(clean):
		return "", &Problem{
			Message: fmt.Sprintf("%q is an absolute path", text),
			Fix:     "paths in " + what + " start at the project's root, which steps see as " + Workspace,
		}
	case clean == ".." || strings.HasPrefix(clean, "../"):
		return "", &Problem{
			Message: fmt.Sprintf("%q leaves the project", text),
			Fix:     "paths in " + what + " start at the project's root and stay inside it",
		}
	default:
		return clean, nil
	}
}

// sourcePath reads a path from the project's root.
func (d *decoder) sourcePath(n *node, what string) string {
	defer d.restrict(what, readsRun)()
	text, ok := d.word(n, what)
	clean, problem := cleanPath(text, what)
	if ok && problem != nil {
		d.fail(n.pos, problem.Message, problem.Fix)
	}
	if !ok {
		return ""
	}
	return clean
}

// inputs cannot wait for a need, as the source is read before any job runs.
func (d *decoder) inputs(n *node) []Text {
	defer d.restrict("inputs", readsRun)()
	return d.globs(n, "inputs")
}

// containerPath reads a path inside the container. A relative one starts at the workspace.
func (d *decoder) containerPath(n *node, what string) string {
	text, ok := d.word(n, what)
	switch {
	case !ok:
		return ""
	case strings.HasPrefix(text, "~") || strings.HasPrefix(text, "$"):
		d.fail(n.pos, fmt.Sprintf("~ and variables are not expanded in %s", what),
			"write the path in full, such as /root/.cache")
		return ""
	case path.IsAbs(text):
		return path.Clean(text)
	}
	return path.Join(Workspace, text)
}

// mountPath reads a place where something is mounted.
func (d *decoder) mountPath(n *node, what string) string {
	mount := d.containerPath(n, what)
	if mount == "/" || mount == Workspace ||
		within(mount, "/proc") || mount == "/dev" || within(mount, "/dev/ingot") || mount == "/dev/shm" {
		d.fail(n.pos, fmt.Sprintf("%s cannot be %s", what, mount), "name a folder of its own, such as .cache")
		return ""
	}
	return mount
}

// within reports whether name is folder or lies below it.
func within(name, folder string) bool {
	return name == folder || strings.HasPrefix(name, folder+"/")
}
