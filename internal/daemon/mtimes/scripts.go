package mtimes

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/ingot-ci/ingot/pipeline"
)

// maxScriptSize is how much of a script is searched for the names of other scripts.
const maxScriptSize = 1 << 20

var (
	// pathWord matches a word that may be a path.
	pathWord = regexp.MustCompile(`[\w.@+/-]+`)
	// interpreted matches the names of programs that are run from their source.
	interpreted = regexp.MustCompile(`\.(py|[cm]?[jt]s|rb|pl|php|lua|awk|ps1)$`)
	// shellScript matches the names of shell scripts.
	shellScript = regexp.MustCompile(`\.(ba)?sh$`)
	// packageRunner matches the programs that run the scripts of a package.json.
	packageRunner = regexp.MustCompile(`^(npm|yarn|pnpm|bun)$`)
)

// recipeWithScripts returns a step's recipe together with the content of the scripts that the step runs. Such a script
// says how outputs are made, like the step's own, but is no prerequisite of any.
//
// The scripts are the files that the step's command names, and those that a shell script or a package.json among them
// names in turn. A step may change its folder, so a name stands for each file whose path ends with it. Only source
// counts: a program that the job has built changes with each edit, and would make each build start from nothing.
func recipeWithScripts(workspace string, files workspaceFiles, ledgers []*ledger, step Step) string {
	if step.Command == "" {
		return step.Recipe
	}
	byBase := map[string][]string{}
	for name, file := range files {
		knowsAsSource := func(l *ledger) bool { return l.Files[name] != nil && l.Files[name].isUnwrittenSource() }
		if !file.isLink && (file.isDelivered() || slices.ContainsFunc(ledgers, knowsAsSource)) {
			byBase[path.Base(name)] = append(byBase[path.Base(name)], name)
		}
	}

	scripts := map[string]checksum{}
	unread := pathsIn(step.Command)
	for len(unread) > 0 {
		word := unread[0]
		unread = unread[1:]
		for _, name := range byBase[path.Base(word)] {
			if _, isKnown := scripts[name]; isKnown || !strings.HasSuffix(pipeline.Workspace+name, word) {
				continue
			}
			if commands, isScript := readScript(workspace + name); isScript {
				scripts[name] = files[name].sum
				unread = append(unread, pathsIn(commands)...)
			}
		}
	}
	if len(scripts) == 0 {
		return step.Recipe
	}

	hash := sha256.New()
	for _, name := range slices.Sorted(maps.Keys(scripts)) {
		_, _ = fmt.Fprintf(hash, "%q %x", name, scripts[name])
	}
	return fmt.Sprintf("%s %x", step.Recipe, hash.Sum(nil))
}

// pathsIn returns the words of the given commands as the ends of paths, each of which starts with a slash.
func pathsIn(commands string) []string {
	var paths []string
	for _, word := range pathWord.FindAllString(commands, -1) {
		if packageRunner.MatchString(word) {
			word = "package.json"
		}
		paths = append(paths, path.Join("/", word))
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

// readScript reports whether a file is a script, and returns the shell commands that it holds, if any.
func readScript(file string) (commands string, isScript bool) {
	if interpreted.MatchString(file) {
		return "", true
	}
	isManifest := path.Base(file) == "package.json"
	if !isManifest && !shellScript.MatchString(file) && path.Ext(file) != "" {
		return "", false
	}

	content, err := os.Open(file)
	if err != nil {
		return "", true
	}
	defer content.Close()
	text, _ := io.ReadAll(io.LimitReader(content, maxScriptSize))
	if isManifest {
		var manifest struct{ Scripts map[string]string }
		_ = json.Unmarshal(text, &manifest)
		return strings.Join(slices.Collect(maps.Values(manifest.Scripts)), "\n"), true
	}

	firstLine, _, _ := strings.Cut(string(text), "\n")
	hasInterpreter := strings.HasPrefix(firstLine, "#!")
	if shellScript.MatchString(file) || (hasInterpreter && strings.Contains(firstLine, "sh")) {
		return string(text), true
	}
	return "", hasInterpreter
}
