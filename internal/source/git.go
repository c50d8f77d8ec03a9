package source

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ingot-ci/ingot/internal/fault"
)

// Git hooks export these, and they would point git at the wrong repository.
var repositoryVariables = []string{"GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX"}

func git(ctx context.Context, dir string, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, "git", args...)
	cmd.Dir = dir
	cmd.Env = slices.DeleteFunc(os.Environ(), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return slices.Contains(repositoryVariables, name)
	})
	out, err := cmd.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return "", fmt.Errorf("git %s in %s: %w: %s", args[0], dir, err, bytes.TrimSpace(exit.Stderr))
	}
	if errors.Is(err, exec.ErrNotFound) {
		return "", fault.WithFix(fmt.Errorf("%s is in a git repository, but git is not installed", dir), "install git")
	}
	return string(out), err
}

func hasGitDir(dir string) bool {
	_, err := os.Lstat(filepath.Join(dir, ".git"))
	return err == nil
}

// checkoutOf returns the top of the checkout that holds dir, or "". A folder
// that its checkout ignores is on its own.
func checkoutOf(ctx context.Context, dir string) string {
	top := dir
	for !hasGitDir(top) {
		if filepath.Dir(top) == top {
			return ""
		}
		top = filepath.Dir(top)
	}
	if top != dir {
		if _, err := git(ctx, dir, "check-ignore", "--quiet", "."); err == nil {
			return ""
		}
	}
	return top
}

// listCheckout adds what git tracks or would add below root/dir, and goes on
// into submodules and nested repositories.
func (l *lister) listCheckout(ctx context.Context, dir string) error {
	out, err := git(ctx, filepath.Join(l.root, dir), "ls-files", "-z", "-t", "--cached", "--others", "--exclude-standard")
	if err != nil {
		return err
	}
	for line := range strings.SplitSeq(out, "\x00") {
		tag, name, ok := strings.Cut(line, " ")
		if !ok {
			continue
		}
		name = path.Join(dir, name)
		isDir, err := l.add(name, tag != "?")
		if err == nil && isDir && name != dir && hasGitDir(filepath.Join(l.root, name)) {
			err = l.listCheckout(ctx, name)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// DefaultProject names the project in a folder after its git remote, so that
// clones share their caches, or else after the folder's full path.
func DefaultProject(ctx context.Context, root string) string {
	top := checkoutOf(ctx, root)
	if top == "" {
		return root
	}
	// This fails where there is no remote.
	out, _ := git(ctx, top, "config", "--get-regexp", `^remote\..*\.url$`)
	remote := ""
	for line := range strings.Lines(out) {
		if key, value, _ := strings.Cut(strings.TrimSpace(line), " "); remote == "" || key == "remote.origin.url" {
			remote = value
		}
	}
	if remote == "" {
		return root
	}
	return plainRemote(remote, top) + strings.TrimPrefix(root, top)
}

// plainRemote drops the scheme, the user and any token, so that SSH and HTTPS
// clones agree.
func plainRemote(remote, checkout string) string {
	host, rest, isSCP := strings.Cut(remote, ":")
	switch address, err := url.Parse(remote); {
	case err == nil && strings.Contains(remote, "://"):
		remote = address.Hostname() + address.Path
	case isSCP && !strings.Contains(host, "/"):
		remote = path.Join(host[strings.LastIndexByte(host, '@')+1:], rest)
	case !filepath.IsAbs(remote):
		remote = filepath.Join(checkout, remote)
	}
	return strings.TrimSuffix(strings.TrimRight(remote, "/"), ".git")
}
