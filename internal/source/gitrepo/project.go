package gitrepo

import (
	"context"
	"net/url"
	"path"
	"path/filepath"
	"strings"

	"github.com/ingot-ci/ingot/internal/source/gitcmd"
)

// DefaultProject names the project in a folder after its git remote, so that clones share their caches. Without a
// remote, the name is the folder's full path.
func DefaultProject(ctx context.Context, root string) string {
	repo := Open(ctx, root)
	if repo == nil {
		return root
	}
	origin := repo.Origin(ctx)
	if origin == "" {
		return root
	}
	return origin + strings.TrimPrefix(root, repo.top)
}

// Origin returns the RemoteName of the remote called origin, or else of the first remote, or else "".
func (r *Repo) Origin(ctx context.Context) string {
	// The command fails if there is no remote.
	out, _ := r.Git().Output(ctx, "config", "--get-regexp", `^remote\..*\.url$`)
	remote := ""
	for line := range strings.Lines(out) {
		key, value, _ := strings.Cut(strings.TrimSpace(line), " ")
		if remote == "" || key == "remote.origin.url" {
			remote = value
		}
	}
	if remote == "" {
		return ""
	}
	return RemoteName(remote, r.top)
}

// RemoteName returns a remote's URL without its scheme, user, token, port and final ".git", so that clones over SSH
// and HTTPS agree. A relative path starts at base.
func RemoteName(remote, base string) string {
	name := remote
	switch {
	case strings.Contains(remote, "://"):
		name = hostAndPath(remote)
	case gitcmd.IsSCP(remote):
		userAndHost, repository, _ := strings.Cut(remote, ":")
		host := userAndHost[strings.LastIndexByte(userAndHost, '@')+1:]
		name = path.Join(host, repository)
	case !filepath.IsAbs(remote):
		name = filepath.Join(base, remote)
	}
	return strings.TrimSuffix(strings.TrimRight(name, "/"), ".git")
}

func hostAndPath(remoteURL string) string {
	parsed, err := url.Parse(remoteURL)
	if err == nil && parsed.Opaque == "" {
		return parsed.Hostname() + parsed.Path
	}
	// Git accepts passwords that are not valid in a URL.
	_, rest, _ := strings.Cut(gitcmd.Address(remoteURL).String(), "://")
	return rest
}
