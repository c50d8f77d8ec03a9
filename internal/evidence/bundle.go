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

// The names of the files and folders in a bundle.
const (
	RunFile       = "run.dsse.json"
	jobSuffix     = ".intoto.json"
	earlierDir    = "earlier"
	reproducedDir = "reproduced"

	// MaxBundle bounds the total size of a run's envelopes, as they are all read into memory.
	MaxBundle = 256 << 20
)

// Bundle holds the signed envelopes of one run, by their paths in an evidence folder. Nothing in it has been
// checked; see Verify.
type Bundle map[string][]byte

// JobFile returns the path of the statement for one of the run's jobs.
func JobFile(name string) string { return bundle.Folder(name) + jobSuffix }

// EarlierFile returns the path of a statement from an earlier run that is no job of this run. The bundle needs it
// because a job that this run has reused was built on it.
func EarlierFile(statement digest.Digest) string {
	_, hex, _ := strings.Cut(string(statement), ":")
	return earlierDir + "/" + hex + jobSuffix
}

// ReproductionFile returns the path of a Reproduction, given the ID of its signer and the digest of its statement.
func ReproductionFile(signer string, statement digest.Digest) string {
	return fmt.Sprintf("%s/%.12s-%.12s.dsse.json", reproducedDir, signer, statement.Encoded())
}

// Files lists the envelopes in a folder.
func Files(dir string) []string {
	patterns := []string{RunFile, "*" + jobSuffix, earlierDir + "/*" + jobSuffix, reproducedDir + "/*.dsse.json"}
	var names []string
	for _, pattern := range patterns {
		found, _ := fs.Glob(os.DirFS(dir), pattern)
		names = append(names, found...)
	}
	return names
}

// ReadBundle reads the envelopes in a folder.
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
		}
		if !info.Mode().IsRegular() {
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
