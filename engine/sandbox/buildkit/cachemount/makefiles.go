package cachemount

import (
	"errors"
	"io"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/engine/sandbox"
	"github.com/ingot-ci/ingot/internal/store/archive"
	"github.com/ingot-ci/ingot/internal/store/cas"
	"github.com/ingot-ci/ingot/job"
)

// make does not record how it has made a file. If `make debug` and `make release` make one file in different ways, each
// mistakes the other's file for its own. This file finds out from a job's makefiles whether that can happen. It does
// not evaluate them, and assumes that whatever it cannot analyse depends on the goal.

const (
	// maxBuildFile is how much of one makefile or script is read.
	maxBuildFile = 4 << 20
	// maxNesting is how deep references and command substitutions are followed. Each level costs a pass over the text.
	// What lies deeper stays as it is, and is then taken for a file or for an unknown program.
	maxNesting = 16
)

// errMakefileTooLarge ends the reading of build files. Such a makefile counts as one that cannot be seen.
var errMakefileTooLarge = errors.New("a makefile is too large to read")

var (
	// makeCommand matches a call of make itself, and not of a generator such as cmake.
	makeCommand = regexp.MustCompile(`\bg?make\b`)
	// otherMakefile matches a call of make that chooses its makefile.
	otherMakefile = regexp.MustCompile(`\b(g?make|MAKE)\b[^\n;&|]*\s(-[a-zA-Z]*f|--file|--makefile)`)
	// makefileName matches the base names of makefiles, and of the templates from which configure makes them.
	makefileName = regexp.MustCompile(`^(GNUmakefile|[Mm]akefile)([.-].*)?$|\.(mk|mak|make)$`)

	// recursiveMake matches a call of make within a makefile.
	recursiveMake = regexp.MustCompile(`\$[({]MAKE[)}]|(^\t|[;&|(])\s*[@+-]*(\w+=\S*\s+)*g?make\b`)
	// readsGoal matches the variable that holds the goals, and eval, with which a recipe can set variables.
	readsGoal = regexp.MustCompile(`MAKECMDGOALS|\$[({]eval\s`)
	// ruleLine matches a rule without its recipe. Its first group is the targets, and its second is what follows the
	// colon: the prerequisites, or a target-specific variable.
	ruleLine = regexp.MustCompile(`^([^:=#\t][^:=#]*):+([^;#]*)`)
	// reference matches an innermost reference to a variable or a function.
	reference = regexp.MustCompile(`\$\([^()]*\)|\$\{[^{}]*\}`)
	// includeLine matches an include. Its first group is empty if the files must exist, and its second is the files.
	includeLine = regexp.MustCompile(`^ *(-|s|)include\s+([^#]*)`)
	// taskName matches a target that does not look like a file.
	taskName = regexp.MustCompile(`^[\w-]+$`)
)

// dependsOnGoal reports whether a job calls make, and the goal that it gives may change how make builds a file.
func dependsOnGoal(j *sandbox.Job) (bool, error) {
	anyScriptMatches := func(pattern *regexp.Regexp) bool {
		return slices.ContainsFunc(j.Spec.Steps, func(step job.Step) bool { return pattern.MatchString(step.Run) })
	}
	namesMake := anyScriptMatches(makeCommand)
	if !namesMake && !anyScriptMatches(shellScript) {
		return false, nil
	}
	if anyScriptMatches(otherMakefile) {
		return true, nil
	}

	files := map[string]string{}
	for _, step := range j.Spec.Steps {
		ofStep, err := readBuildFiles(j.Blobs, j.Archives[step.Source])
		if errors.Is(err, errMakefileTooLarge) {
			return true, nil
		}
		if err != nil {
			return false, err
		}
		maps.Copy(files, ofStep)
	}
	return filesDependOnGoal(files, namesMake), nil
}

// readBuildFiles returns the text of the makefiles, CMake lists and shell scripts in a step's source, by their paths.
func readBuildFiles(blobs *cas.Store, source archive.Files) (map[string]string, error) {
	files := map[string]string{}
	if err := addBuildFiles(files, blobs, source.Base); err != nil {
		return nil, err
	}
	for _, removed := range source.Removed {
		maps.DeleteFunc(files, func(name, _ string) bool {
			return name == removed || strings.HasPrefix(name, removed+"/")
		})
	}
	return files, addBuildFiles(files, blobs, source.Patch)
}

// addBuildFiles adds the build files of one archive to files. The archive's digest may be empty.
func addBuildFiles(files map[string]string, blobs *cas.Store, blob digest.Digest) error {
	if blob == "" {
		return nil
	}
	stored, err := blobs.Reader(blob)
	if err != nil {
		return err
	}
	defer stored.Close()

	return archive.Walk(stored, func(entry archive.Entry, content io.Reader) error {
		base := path.Base(entry.Path)
		isBuildFile := makefileName.MatchString(base) || base == "CMakeLists.txt" || shellScript.MatchString(base)
		if !isBuildFile || !entry.Mode.IsRegular() {
			return nil
		}
		// A larger script is an installer, whose commands come before its payload.
		if entry.Size > maxBuildFile && !shellScript.MatchString(base) {
			return errMakefileTooLarge
		}
		text, err := io.ReadAll(io.LimitReader(content, maxBuildFile))
		files[entry.Path] = string(text)
		return err
	})
}

// filesDependOnGoal does the work of dependsOnGoal on the build files of a job. namesMake is false if the job can call
// make only through a shell script.
func filesDependOnGoal(files map[string]string, namesMake bool) bool {
	all := makefiles{names: map[string]bool{}, targets: map[string]bool{}}
	callsMake := namesMake
	usesCMake := false
	for name, text := range files {
		base := path.Base(name)
		switch {
		case base == "CMakeLists.txt":
			usesCMake = true
		case makefileName.MatchString(base):
			all.add(base, text)
		case makeCommand.MatchString(text):
			callsMake = true
		}
	}

	switch {
	case !callsMake:
		return false
	case len(all.names) == 0:
		// The makefile is generated, or comes from elsewhere. Those that CMake generates build alike for each goal.
		return namesMake && !usesCMake
	case all.includesUnseenFile():
		return true
	}
	return all.passesGoalOn && all.comparesFiles()
}

// makefiles sums up the makefiles of a job.
type makefiles struct {
	// names holds the base names of the makefiles.
	names map[string]bool
	// includes holds the base names of the files that they include.
	includes      []string
	targets       map[string]bool
	prerequisites []string
	// passesGoalOn is true if a recipe may have other variables for another goal.
	passesGoalOn bool
}

func (m *makefiles) add(name, text string) {
	m.names[name] = true
	for line := range strings.Lines(strings.ReplaceAll(text, "\\\n", " ")) {
		if strings.HasPrefix(strings.TrimSpace(line), "#") {
			continue
		}
		recursesWithSettings := recursiveMake.MatchString(line) && strings.Contains(line, "=")
		if recursesWithSettings || otherMakefile.MatchString(line) || readsGoal.MatchString(line) {
			m.passesGoalOn = true
		}

		plain := withoutReferences(line)
		if match := includeLine.FindStringSubmatch(plain); match != nil {
			m.addIncludes(strings.Fields(match[2]), match[1] != "")
			continue
		}
		if match := ruleLine.FindStringSubmatch(plain); match != nil {
			m.addRule(match[1], match[2])
		}
	}
}

func (m *makefiles) addIncludes(files []string, isOptional bool) {
	for _, file := range files {
		// An optional include with a computed name is nearly always the list of headers that a compiler has written.
		listsHeaders := path.Ext(file) == ".d" || (isOptional && file == "$")
		if !listsHeaders && path.Ext(file) != ".env" {
			m.includes = append(m.includes, path.Base(file))
		}
	}
}

func (m *makefiles) addRule(targets, afterColon string) {
	switch {
	case strings.HasPrefix(afterColon, "="):
		// The colon was that of the operator :=.
	case strings.Contains(afterColon, "="):
		m.passesGoalOn = true
	case strings.TrimSpace(targets) != ".PHONY":
		for target := range strings.FieldsSeq(targets) {
			m.targets[target] = true
		}
		m.prerequisites = append(m.prerequisites, strings.Fields(afterColon)...)
	}
}

func (m *makefiles) includesUnseenFile() bool {
	return slices.ContainsFunc(m.includes, func(name string) bool { return !m.names[name] })
}

// comparesFiles is false if make only runs tasks: each prerequisite is another task, so make keeps no file up to date.
func (m *makefiles) comparesFiles() bool {
	return slices.ContainsFunc(m.prerequisites, func(name string) bool {
		return name != "|" && (!taskName.MatchString(name) || !m.targets[name])
	})
}

// withoutReferences replaces each reference to a variable or a function by a single $.
func withoutReferences(text string) string {
	for depth := 0; depth < maxNesting && reference.MatchString(text); depth++ {
		// A $ would form a new reference with a bracket that follows it.
		text = reference.ReplaceAllLiteralString(text, "\x00")
	}
	return strings.ReplaceAll(text, "\x00", "$")
}
