package gitcmd

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/ingot-ci/ingot/internal/fault"
)

// Scratch is a private temporary folder, for files that git must not write into the user's repository.
type Scratch string

// NewScratch makes a Scratch, which the caller must remove.
func NewScratch() (Scratch, error) {
	dir, err := os.MkdirTemp("", "ingot-git-")
	if err != nil {
		return "", ScratchError(err)
	}
	dir, err = filepath.Abs(dir)
	if err != nil {
		return "", ScratchError(err)
	}
	return Scratch(dir), nil
}

// ScratchError explains a failure to write temporary files.
func ScratchError(err error) error {
	return fault.WithFix(fmt.Errorf("cannot write git's temporary files: %w", err),
		"set TMPDIR to a writable folder with free space")
}

// Remove deletes the folder with all that is in it.
func (s Scratch) Remove() { _ = os.RemoveAll(string(s)) }

// Path returns the absolute path of a file in the folder.
func (s Scratch) Path(name string) string { return filepath.Join(string(s), name) }

// Write writes files, given as a map from name to content, into folders that exist.
func (s Scratch) Write(files map[string]string) error {
	for name, content := range files {
		if err := os.WriteFile(s.Path(name), []byte(content), 0o600); err != nil {
			return ScratchError(err)
		}
	}
	return nil
}

// InitRepository makes an empty repository in the folder, for ids of idLength digits, and returns a Git that runs
// there. It does not use `git init`, which would bring in the user's templates and defaults.
func (s Scratch) InitRepository(idLength int) (Git, error) {
	for _, folder := range []string{"objects/info", "objects/pack", "refs/heads", "refs/tags"} {
		if err := os.MkdirAll(s.Path(".git/"+folder), 0o700); err != nil {
			return Git{}, ScratchError(err)
		}
	}
	files := map[string]string{
		".git/config": RepositoryConfig(idLength),
		".git/HEAD":   "ref: refs/heads/none\n",
	}
	if err := s.Write(files); err != nil {
		return Git{}, err
	}
	return Git{Dir: string(s), Env: []string{"GIT_DIR=" + s.Path(".git")}}, nil
}

// RepositoryConfig returns the shortest .git/config of a repository whose ids have idLength digits.
func RepositoryConfig(idLength int) string {
	const checkout = "\tfilemode = true\n\tbare = false\n"
	if idLength == SHA256Length {
		return "[core]\n\trepositoryformatversion = 1\n" + checkout + "[extensions]\n\tobjectformat = sha256\n"
	}
	return "[core]\n\trepositoryformatversion = 0\n" + checkout
}
