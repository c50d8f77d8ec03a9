package gitcmd

import (
	"context"
	"strings"
)

// The number of digits in an object's id depends on the hash that its repository uses.
const (
	SHA1Length   = 40
	SHA256Length = 64
)

// IsID reports whether text is the full id of an object, in lower case.
func IsID(text string) bool {
	if len(text) != SHA1Length && len(text) != SHA256Length {
		return false
	}
	return strings.Trim(text, "0123456789abcdef") == ""
}

// FindCommit returns the id of the commit that a revision names, or "" if the repository has no such commit.
// The revision may be any text from a user.
func (g Git) FindCommit(ctx context.Context, revision string) (string, error) {
	if revision == "" || revision[0] == '-' || strings.ContainsRune(revision, 0) {
		return "", nil
	}

	id, err := g.peelToCommit(ctx, revision)
	switch {
	case err == nil && IsID(id):
		return id, nil
	case ExitCode(err) == 1:
		return "", nil
	case ExitCode(err) > 1:
		// Git fails in the same way for "@{99}" as for a broken repository. Only a broken repository also fails this
		// command.
		_, err = g.Output(ctx, "rev-parse", "--git-dir")
	}
	return "", err
}

// peelToCommit resolves a revision before it adds ^{commit}, because ":/text" would take the suffix for more text.
func (g Git) peelToCommit(ctx context.Context, revision string) (string, error) {
	if !IsID(revision) {
		id, err := g.Line(ctx, "rev-parse", "--verify", "--quiet", revision)
		if err != nil || !IsID(id) {
			return "", err
		}
		revision = id
	}
	return g.Line(ctx, "rev-parse", "--verify", "--quiet", revision+"^{commit}")
}
