package attest

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/opencontainers/go-digest"
	"golang.org/x/sync/errgroup"

	"github.com/ingot-ci/ingot/cache/history"
	"github.com/ingot-ci/ingot/internal/evidence"
	"github.com/ingot-ci/ingot/internal/keys"
	"github.com/ingot-ci/ingot/internal/keys/signing"
	"github.com/ingot-ci/ingot/internal/system/atomicfile"
)

// Store is the folder in which a runner stores its evidence: a bundle for each run, and the log of the runs. It is
// separate from all caches.
type Store struct {
	Dir string
	// Retention is how long a run is kept.
	Retention time.Duration
	// LogOnly leaves out the bundles, for a runner that keeps them elsewhere.
	LogOnly bool
}

const (
	// runsDir has a folder with the bundle of each run.
	runsDir = "runs"
	// poolDir has each envelope once. The files of bundles are hard links into it, as most runs repeat most statements.
	poolDir = "statements"
	// keysDir has the public key of each signer.
	keysDir = "keys"

	// maxParallelWrites is how many files are written at a time. Parallel writes share the disk's flushes.
	maxParallelWrites = 16
)

func (s Store) path(names ...string) string { return filepath.Join(s.Dir, filepath.Join(names...)) }

// Bundle returns the folder of a run's bundle.
func (s Store) Bundle(run string) string { return s.path(runsDir, run) }

// Runs returns the IDs of the signed runs, newest first. It leaves out the IDs that do not contain substring.
func (s Store) Runs(substring string) []string {
	var ids []string
	folders, _ := os.ReadDir(s.path(runsDir))
	for _, folder := range folders {
		id := folder.Name()
		_, err := os.Stat(s.path(runsDir, id, evidence.RunFile))
		if err == nil && strings.Contains(id, substring) {
			ids = append(ids, id)
		}
	}
	s.order().Sort(ids)
	return ids
}

// order returns the record of the order in which the runs were added.
func (s Store) order() history.Order { return history.Order(s.path("order")) }

// Keys returns the keys that have signed the stored evidence. Anyone who can write to the store can add a key, so
// these keys prove nothing against such a person.
func (s Store) Keys() []keys.Public {
	var all []keys.Public
	files, _ := os.ReadDir(s.path(keysDir))
	for _, file := range files {
		text, _ := os.ReadFile(s.path(keysDir, file.Name()))
		found, _ := keys.Parse(string(text))
		all = append(all, found...)
	}
	return all
}

// Find returns the folders of up to limit runs that claim to have made a subject, newest first. It verifies nothing.
func (s Store) Find(subject digest.Digest, limit int) []string {
	var dirs []string
	// Runs share most statements, so each statement is read once.
	hasSubject := map[digest.Digest]bool{}
	for _, id := range s.Runs("") {
		run, err := readUnverified(s.path(runsDir, id, evidence.RunFile), evidence.ParseRun)
		if err != nil {
			continue
		}
		madeSubject := func(entry evidence.Entry) bool {
			if _, known := hasSubject[entry.Statement]; !known {
				hasSubject[entry.Statement] = s.jobHasSubject(id, entry.Name, subject)
			}
			return hasSubject[entry.Statement]
		}
		if !slices.ContainsFunc(run.Jobs, madeSubject) {
			continue
		}
		dirs = append(dirs, s.Bundle(id))
		if len(dirs) == limit {
			break
		}
	}
	return dirs
}

// jobHasSubject reports whether the statement of a job lists a subject with the wanted digest.
func (s Store) jobHasSubject(runID, jobName string, wanted digest.Digest) bool {
	execution, err := readUnverified(s.path(runsDir, runID, evidence.JobFile(jobName)), evidence.ParseExecution)
	if err != nil {
		return false
	}
	return slices.ContainsFunc(execution.Subjects, func(subject evidence.Subject) bool {
		return subject.Digest == wanted
	})
}

// readUnverified parses the statement in an envelope's file, without checking its signature.
func readUnverified[T any](path string, parse func([]byte) (*T, error)) (*T, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	envelope, err := evidence.ParseEnvelope(data)
	if err != nil {
		return nil, err
	}
	return parse(envelope.Payload)
}

// add signs a run, adds its envelope to the bundle and to the log, and stores the bundle with its signers' keys.
func (s Store) add(key *signing.Key, run *evidence.Run, bundle evidence.Bundle, signers map[string][]byte) error {
	if s.LogOnly {
		return s.appendToLog(key, run, func(envelope []byte) error {
			bundle[evidence.RunFile] = envelope
			return nil
		})
	}

	var group errgroup.Group
	group.SetLimit(maxParallelWrites)
	for id, publicKey := range signers {
		keyFile := s.path(keysDir, id+".pub")
		if _, err := os.Stat(keyFile); err != nil {
			group.Go(func() error { return WriteFile(keyFile, publicKey) })
		}
	}
	for name, envelope := range bundle {
		group.Go(func() error { return s.writePooled(s.path(runsDir, run.ID, name), envelope) })
	}
	if err := group.Wait(); err != nil {
		return err
	}

	return s.appendToLog(key, run, func(envelope []byte) error {
		bundle[evidence.RunFile] = envelope
		if err := s.order().Add(run.ID); err != nil {
			return err
		}
		return WriteFile(s.path(runsDir, run.ID, evidence.RunFile), envelope)
	})
}

// writePooled puts an envelope into the pool, and makes path a hard link to it. If the link fails, path gets a copy.
func (s Store) writePooled(path string, envelope []byte) error {
	pooled := s.path(poolDir, digest.FromBytes(envelope).Encoded())
	// The content is compared, as someone may have edited the pooled file through its link in an earlier bundle.
	existing, _ := os.ReadFile(pooled)
	if !slices.Equal(existing, envelope) {
		if err := WriteFile(pooled, envelope); err != nil {
			return err
		}
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	if err := os.Link(pooled, path); err != nil {
		return WriteFile(path, envelope)
	}
	return nil
}

// WriteFile creates a file's folder if needed, replaces the file atomically, and flushes it to disk.
func WriteFile(path string, data []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	return atomicfile.WriteFile(path, data, 0o666)
}
