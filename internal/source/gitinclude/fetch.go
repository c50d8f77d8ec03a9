package gitinclude

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/source/gitcmd"
)

// RefLister runs `git ls-remote` on one remote for the refs that match the patterns, and returns its output.
type RefLister func(ctx context.Context, patterns ...string) (string, error)

// ResolveRef returns the commit of a tag, a branch or a full commit id in a remote. An empty ref means HEAD. As in git,
// a tag wins over a branch of the same name.
func ResolveRef(ctx context.Context, remote gitcmd.Address, ref string, listRefs RefLister) (string, error) {
	if id, ok := asCommitID(ref); ok {
		return id, nil
	}
	ref = cmp.Or(ref, "HEAD")
	unknown := fault.Mistake(fmt.Errorf("%s has no branch or tag %q", remote, ref),
		"name a branch, a tag or a full commit id")
	// Git would take such a ref for an option or a pattern.
	if ref[0] == '-' || strings.ContainsAny(ref, `*?[\^`) || strings.ContainsFunc(ref, unicode.IsControl) {
		return "", unknown
	}

	out, err := listRefs(ctx, ref, ref+"^{}")
	if err != nil {
		return "", err
	}
	ids := map[string]string{}
	for line := range strings.SplitSeq(out, "\n") {
		id, name, _ := strings.Cut(line, "\t")
		ids[name] = id
	}

	for _, name := range []string{ref, "refs/tags/" + ref, "refs/heads/" + ref} {
		// The commit of an annotated tag is listed as NAME^{}.
		id := cmp.Or(ids[name+"^{}"], ids[name])
		if gitcmd.IsID(id) {
			return id, nil
		}
	}
	return "", unknown
}

// asCommitID returns a ref in lower case, and reports whether it is a full commit id.
func asCommitID(ref string) (string, bool) {
	id := strings.ToLower(ref)
	return id, gitcmd.IsID(id)
}

// listerOf returns a RefLister that reaches the remote with the user's own git settings.
func listerOf(remote gitcmd.Address) RefLister {
	return func(ctx context.Context, patterns ...string) (string, error) {
		scratch, err := gitcmd.NewScratch()
		if err != nil {
			return "", err
		}
		defer scratch.Remove()

		// As in download, an empty repository hides the settings of the repository that Ingot runs in.
		git, err := scratch.InitRepository(gitcmd.SHA1Length)
		if err != nil {
			return "", err
		}
		git.Config = []string{"protocol.ext.allow=never"}
		args := append([]string{"ls-remote", "--", string(remote)}, patterns...)
		return git.CallRemote(ctx, remote, args...)
	}
}

// download fetches a commit into a temporary repository, and returns a zip of its YAML files.
func download(ctx context.Context, remote gitcmd.Address, commit string) ([]byte, error) {
	scratch, err := gitcmd.NewScratch()
	if err != nil {
		return nil, err
	}
	defer scratch.Remove()

	git, err := scratch.InitRepository(len(commit))
	if err != nil {
		return nil, err
	}
	if err := fetchCommit(ctx, git, remote, commit); err != nil {
		return nil, err
	}
	data, err := zipYAML(ctx, git, commit)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", remote, err)
	}
	return data, nil
}

// fetchCommit gets a commit into an empty repository. It asks for the commit alone, then for all branches and tags,
// and last for all refs, because some servers refuse to send a commit by its id.
func fetchCommit(ctx context.Context, git gitcmd.Git, remote gitcmd.Address, commit string) error {
	// With unpackLimit, even a small download shows progress, and so does not count as silence.
	git.Config = []string{"protocol.ext.allow=never", "gc.auto=0", "maintenance.auto=false", "fetch.unpackLimit=1"}
	command := []string{"fetch", "--progress", "--no-tags", "--no-recurse-submodules", "--no-write-fetch-head"}
	attempts := [][]string{
		{"--depth=1", "--", string(remote), commit},
		{"--update-shallow", "--", string(remote), "+refs/heads/*:refs/got/heads/*", "+refs/tags/*:refs/got/tags/*"},
		{"--update-shallow", "--", string(remote), "+refs/*:refs/got/*"},
	}

	for i, args := range attempts {
		_, err := git.CallRemote(ctx, remote, slices.Concat(command, args)...)
		refusedByID := i == 0 && gitcmd.ExitCode(err) > 0
		if refusedByID {
			continue
		}
		if err != nil {
			return err
		}
		found, err := git.FindCommit(ctx, commit)
		if err != nil {
			return err
		}
		if found != "" {
			return nil
		}
	}
	return fault.Mistake(fmt.Errorf("%s has no commit %s", remote, commit),
		"check the include's ref, and update the lock file if its history was rewritten")
}
