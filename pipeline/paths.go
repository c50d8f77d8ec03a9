package pipeline

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// decodeGlobs reads a list of globs, and cleans them. It never returns nil, because `inputs: []` differs from a job
// without inputs.
func (d *decoder) decodeGlobs(value *node, what string) []Text {
	globs := []Text{}
	if value.kind == mapNode {
		d.failType(value, what, "a list of paths or globs", "")
		return globs
	}

	items := value.asList()
	for _, item := range items {
		text, ok := d.decodeNonBlank(item, "a path in "+what)
		if !ok {
			continue
		}
		clean, problem := cleanGlob(text, what)
		if problem != nil {
			d.fail(item.pos, problem.Message, problem.Fix)
			continue
		}
		globs = append(globs, Text{Value: clean, Pos: item.pos})
	}

	allDecoded := len(globs) > 0 && len(globs) == len(items)
	selectsFiles := slices.ContainsFunc(globs, func(glob Text) bool { return !strings.HasPrefix(glob.Value, "!") })
	if allDecoded && !selectsFiles {
		d.fail(value.pos, what+" only excludes files, so it selects none", `start the list with "**"`)
	}
	return globs
}

// decodeInputs reads `inputs`. They cannot depend on a need's outputs, because the source is read before any job runs.
func (d *decoder) decodeInputs(value *node) []Text {
	restore := d.restrict("inputs", bindPass)
	defer restore()
	return d.decodeGlobs(value, "inputs")
}

// cleanGlob checks and cleans a glob from the project's root, which may start with "!". A Problem has no position.
func cleanGlob(text, what string) (string, *Problem) {
	pattern, excludes := strings.CutPrefix(text, "!")
	clean, problem := cleanPath(pattern, what)
	if problem != nil {
		return "", problem
	}
	if pattern == "" || !doublestar.ValidatePattern(clean) {
		return "", &Problem{
			Message: fmt.Sprintf("%q is not a valid glob", text),
			Fix:     `close each [ and {, or put \ before it`,
		}
	}
	if hasTooManyAlternatives(clean) {
		return "", &Problem{
			Message: fmt.Sprintf("this glob has more than %d alternatives", maxAlternatives),
			Fix:     "use fewer {a,b} groups, or fewer ** inside names",
		}
	}

	if excludes {
		return "!" + clean, nil
	}
	return clean, nil
}

// cleanPath cleans a path from the project's root, and checks that it stays inside. A Problem has no position.
func cleanPath(text, what string) (string, *Problem) {
	clean := path.Clean(text)
	if path.IsAbs(clean) {
		return "", &Problem{
			Message: fmt.Sprintf("%q is an absolute path", text),
			Fix:     "paths in " + what + " start at the project's root, which steps see as " + Workspace,
		}
	}
	if isWithin(clean, "..") {
		return "", &Problem{
			Message: fmt.Sprintf("%q leaves the project", text),
			Fix:     "paths in " + what + " start at the project's root and stay inside it",
		}
	}
	return clean, nil
}

// decodeSourcePath reads a path from the project's root. Like inputs, it cannot depend on a need's outputs.
func (d *decoder) decodeSourcePath(value *node, what string) string {
	restore := d.restrict(what, bindPass)
	defer restore()

	text, ok := d.decodeNonBlank(value, what)
	if !ok {
		return ""
	}
	clean, problem := cleanPath(text, what)
	if problem != nil {
		d.fail(value.pos, problem.Message, problem.Fix)
		return ""
	}
	return clean
}

// decodeContainerPath reads a path inside the container, and makes it absolute. A relative path starts at Workspace.
func (d *decoder) decodeContainerPath(value *node, what string) string {
	text, ok := d.decodeNonBlank(value, what)
	if !ok {
		return ""
	}
	if strings.HasPrefix(text, "~") || strings.HasPrefix(text, "$") {
		d.fail(value.pos, fmt.Sprintf("~ and variables are not expanded in %s", what),
			"write the path in full, such as /root/.cache")
		return ""
	}

	if path.IsAbs(text) {
		return path.Clean(text)
	}
	return path.Join(Workspace, text)
}

// decodeMountPath reads a path inside the container at which a cache or a secret is mounted.
func (d *decoder) decodeMountPath(value *node, what string) string {
	mount := d.decodeContainerPath(value, what)
	if isReservedPath(mount) {
		d.fail(value.pos, fmt.Sprintf("%s cannot be %s", what, mount), "name a folder of its own, such as .cache")
		return ""
	}
	return mount
}

// isReservedPath reports whether a mount at an absolute path would hide something that every step needs.
func isReservedPath(name string) bool {
	switch name {
	case "/", Workspace, "/dev", "/dev/shm":
		return true
	default:
		return isWithin(name, "/proc") || isWithin(name, "/dev/ingot")
	}
}

// isWithin reports whether the clean path name is folder or lies below it.
func isWithin(name, folder string) bool {
	return name == folder || strings.HasPrefix(name, folder+"/")
}
