package verify

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/ingot-ci/ingot/internal/evidence"
	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/keys"
)

// LogFinding is what checking a runner's log of runs has found.
type LogFinding struct {
	// Path is the log's file.
	Path    string
	Entries []evidence.LogEntry
	// Refusal says why the log is not intact. It is nil if the log is.
	Refusal error
}

// Log checks the log at path, or the log of the store if path is empty. If sources names a bundle, the log must have
// the run of that bundle.
func Log(path string, sources Sources, trusted []keys.Public) (LogFinding, error) {
	// A witness is a signed file from outside the log, whose run the log must have.
	var witnessFiles []string
	if path == "" {
		store, err := sources.OpenStore()
		if err != nil {
			return LogFinding{}, err
		}
		path = store.Log()
		if runs := store.Runs(""); len(runs) > 0 {
			witnessFiles = append(witnessFiles, store.Head(), filepath.Join(store.Bundle(runs[0]), evidence.RunFile))
		}
	}
	if sources.Bundle != "" {
		witnessFiles = append(witnessFiles, filepath.Join(sources.Bundle, evidence.RunFile))
	}

	// The witnesses are read before the log, as a run that ends meanwhile only adds to the log.
	witnesses, witnessErr := readFiles(slices.Compact(witnessFiles))
	log, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) && len(witnessFiles) == 0 {
		return LogFinding{}, fault.Mistake(fmt.Errorf("there is no log at %s", path),
			"each run with --sign-key adds to its home's log")
	}
	if err == nil {
		defer log.Close()
	}
	if refusal := cmp.Or(err, witnessErr); refusal != nil {
		return LogFinding{Path: path, Refusal: refusal}, nil
	}

	entries, refusal := evidence.VerifyLog(log, trusted, witnesses...)
	return LogFinding{Path: path, Entries: entries, Refusal: refusal}, nil
}

func readFiles(paths []string) ([][]byte, error) {
	var contents [][]byte
	for _, path := range paths {
		data, err := os.ReadFile(path)
		if err != nil {
			return nil, err
		}
		contents = append(contents, data)
	}
	return contents, nil
}
