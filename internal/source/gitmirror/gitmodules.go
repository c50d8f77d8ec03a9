package gitmirror

import (
	"context"
	"errors"
	"strconv"
	"strings"

	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/source/gitcmd"
)

const maxGitmodulesSize = 1 << 20

// submoduleURLs maps the path of each submodule of a commit to its URL. It ignores all else in .gitmodules, where a
// setting such as `update = !command` could run a program.
func (c clone) submoduleURLs(ctx context.Context, commit string) (map[string]string, error) {
	git := c.git()
	blob := commit + ":.gitmodules"
	sizeText, err := git.WithInput(blob+"\n").Line(ctx, "cat-file", "--batch-check=%(objectsize)")
	if err != nil {
		return nil, err
	}
	if strings.HasSuffix(sizeText, " missing") {
		return nil, nil
	}
	size, err := strconv.Atoi(sizeText)
	if err != nil || size > maxGitmodulesSize {
		return nil, tooLarge("a .gitmodules of more than 1 MiB")
	}

	// Reading and parsing are two commands, so that a damaged clone is not taken for a mistake in the file.
	content, err := git.Output(ctx, "cat-file", "-p", blob)
	if err != nil {
		return nil, err
	}
	settings, err := git.WithInput(content).Output(ctx, "config", "-z", "--no-includes", "--file=-", "--list")
	if gitcmd.ExitCode(err) > 0 {
		return nil, fault.Mistake(errors.New("git cannot parse the commit's .gitmodules"),
			"see `git config --file .gitmodules --list`")
	}
	if err != nil {
		return nil, err
	}
	return parseSubmoduleURLs(settings), nil
}

// parseSubmoduleURLs reads the output of `git config -z --list`, in which each record is "key\nvalue".
func parseSubmoduleURLs(settings string) map[string]string {
	values := map[string]string{}
	for record := range gitcmd.Records(settings) {
		key, value, _ := strings.Cut(record, "\n")
		values[key] = value
	}

	// This pass follows the file's order, so that the last of two submodules at one path wins.
	urls := map[string]string{}
	for record := range gitcmd.Records(settings) {
		key, path, _ := strings.Cut(record, "\n")
		section, isPath := strings.CutSuffix(key, ".path")
		if isPath && strings.HasPrefix(section, "submodule.") {
			urls[path] = values[section+".url"]
		}
	}
	return urls
}
