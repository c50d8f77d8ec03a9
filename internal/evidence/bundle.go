package evidence

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/cache/bundle"
)

// The files of a bundle.
const (
	RunFile       = "run.dsse.json"
	jobSuffix     = ".intoto.json"
	earlierDir    = "earlier"
	reproducedDir = "reproduced"

	// MaxBundle bounds all envelopes of a run together, as they are read into memory.
	MaxBundle = 256 << 20
)

// Bundle holds a run's envelopes by their paths. Nothing in it has been checked.
type Bundle map[string][]byte

// JobFile is the path of the statement that stands for a job.
func JobFile(name string) string { return bundle.Folder(name) + jobSuffix }

// EarlierFile is the path of a statement to which only a reused one leads.
func EarlierFile(statement digest.Digest) string {
	_, hex, _ := strings.Cut(string(statement), ":")
	return earlierDir + "/" + hex + jobSuffix
}

// ReproductionFile is the path of a Reproduction.
func ReproductionFile(signer string, statement digest.Digest) string {
	return fmt.Sprintf("%s/%.12s-%.12s.dsse.json", reproducedDir, signer, statement.Encoded())
}

// Files lists the envelopes in a folder.
func Files(dir string) (names []string) {
	for _, pattern := range []string{
		RunFile, "*" + jobSuffix, earlierDir + "/*" + jobSuffix, reproducedDir + "/*.dsse.json",
	} {
		found, _ := fs.Glob(os.DirFS(dir), pattern)
		names = append(names, found...)
	}
	return names
}

// ReadBundle reads a folder.
func ReadBundle(dir string) (Bundle, error) {
	if _, err := os.ReadDir(dir); err != nil {
		return nil, fmt.Errorf("there is no evidence: %w", err)
	}
	b := Bundle{}
	files := os.DirFS(dir)
	left := int64(MaxBundle)
	for _, name := range Files(dir) {
		info, err := fs.Stat(files, name)
		if err != nil {
			return nil, err
		} else if !info.Mode().IsRegular() {
			return nil, fmt.Errorf("%s is not a file", name)
		}
		left -= info.Size()
		if left < 0 {
			return nil, fmt.Errorf("the evidence is larger than %d MiB", MaxBundle>>20)
		}
		b[name], err = fs.ReadFile(files, name)
		if err != nil {
			return nil, err
		}
	}
	return b, nil
}

func isReproduction(name string) bool { return path.Dir(name) == reproducedDir }
