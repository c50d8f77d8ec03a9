package gitrepo

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/ingot-ci/ingot/internal/fault"
)

// scratch is a private temporary folder, for what git must not write into the
// user's repository.
type scratch string

func newScratch() (scratch, error) {
	dir, err := os.MkdirTemp("", "ingot-git-")
	if err == nil {
		dir, err = filepath.Abs(dir)
	}
	return scratch(dir), scratchError(err)
}

func scratchError(err error) error {
	if err == nil {
		return nil
	}
	return fault.WithFix(fmt.Errorf("cannot write git's temporary files: %w", err),
		"set TMPDIR to a writable folder with free space")
}

func (s scratch) remove() { _ = os.RemoveAll(string(s)) }

func (s scratch) path(name string) string { return filepath.Join(string(s), name) }

func (s scratch) write(files map[string]string) error {
	for name, content := range files {
		if err := os.WriteFile(s.path(name), []byte(content), 0o600); err != nil {
			return scratchError(err)
		}
	}
	return nil
}

// initRepository makes an empty repository for ids as long as the given one.
// `git init` would bring in the user's templates and defaults.
func (s scratch) initRepository(id string) (git, error) {
	for _, folder := range []string{"objects/info", "objects/pack", "refs/heads", "refs/tags"} {
		if err := os.MkdirAll(s.path(".git/"+folder), 0o700); err != nil {
			return git{}, scratchError(err)
		}
	}
	err := s.write(map[string]string{".git/config": repositoryConfig(len(id)), ".git/HEAD": "ref: refs/heads/none\n"})
	return git{dir: string(s), env: []string{"GIT_DIR=" + s.path(".git")}}, err
}

// repositoryConfig returns the least settings of a repository whose ids have so many digits.
func repositoryConfig(idLength int) string {
	const checkout = "\tfilemode = true\n\tbare = false\n"
	if idLength == sha256Length {
		return "[core]\n\trepositoryformatversion = 1\n" + checkout + "[extensions]\n\tobjectformat = sha256\n"
	}
	return "[core]\n\trepositoryformatversion = 0\n" + checkout
}
