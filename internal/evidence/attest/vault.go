package attest

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/opencontainers/go-digest"
	"golang.org/x/sync/errgroup"

	"github.com/ingot-ci/ingot/internal/system/atomicfile"

	"github.com/ingot-ci/ingot/cache/history"
	"github.com/ingot-ci/ingot/internal/evidence"
	"github.com/ingot-ci/ingot/internal/keys"
	"github.com/ingot-ci/ingot/internal/keys/signing"
)

// Vault is where a runner keeps its evidence, apart from all caches: a bundle for each run, and the log.
type Vault struct {
	Dir string
	// Retention is how long a run is kept.
	Retention time.Duration
	// LogOnly is for a runner that keeps the bundles elsewhere.
	LogOnly bool
}

// The bundles' files are hard links into the pool, as most runs repeat most statements.
const runsDir, poolDir, keysDir = "runs", "statements", "keys"

func (v Vault) path(names ...string) string { return filepath.Join(v.Dir, filepath.Join(names...)) }

// Bundle returns the folder of a run.
func (v Vault) Bundle(run string) string { return v.path(runsDir, run) }

// Runs returns the ids that contain part, newest first.
func (v Vault) Runs(part string) (ids []string) {
	folders, _ := os.ReadDir(v.path(runsDir))
	for _, folder := range folders {
		if _, err := os.Stat(v.path(runsDir, folder.Name(), evidence.RunFile)); err == nil &&
			strings.Contains(folder.Name(), part) {
			ids = append(ids, folder.Name())
		}
	}
	v.order().Sort(ids)
	return ids
}

func (v Vault) order() history.Order { return history.Order(v.path("order")) }

// Keys returns the keys that have signed what is in the vault. They are no proof against whoever can write to it.
func (v Vault) Keys() (list []keys.Public) {
	files, _ := os.ReadDir(v.path(keysDir))
	for _, file := range files {
		text, _ := os.ReadFile(v.path(keysDir, file.Name()))
		found, _ := keys.Parse(string(text))
		list = append(list, found...)
	}
	return list
}

// Find returns the folders of the runs that claim to have made a subject, newest first.
func (v Vault) Find(subject digest.Digest, limit int) (dirs []string) {
	made := map[digest.Digest]bool{}
	for _, id := range v.Runs("") {
		run, err := peek(v.path(runsDir, id, evidence.RunFile), evidence.ParseRun)
		if err == nil && slices.ContainsFunc(run.Jobs, func(entry evidence.Entry) bool {
			if _, known := made[entry.Statement]; !known {
				e, err := peek(v.path(runsDir, id, evidence.JobFile(entry.Name)), evidence.ParseExecution)
				made[entry.Statement] = err == nil &&
					slices.ContainsFunc(e.Subjects, func(s evidence.Subject) bool { return s.Digest == subject })
			}
			return made[entry.Statement]
		}) {
			dirs = append(dirs, v.Bundle(id))
			if len(dirs) == limit {
				break
			}
		}
	}
	return dirs
}

// peek reads a statement of the vault's own without checking it.
func peek[T any](path string, parse func([]byte) (*T, error)) (*T, error) {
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

// add completes a bundle with the run's own statement, and keeps it.
func (v Vault) add(key *signing.Key, run *evidence.Run, b evidence.Bundle, signers map[string][]byte) error {
	if v.LogOnly {
		return v.appendToLog(key, run, func(envelope []byte) error {
			b[evidence.RunFile] = envelope
			return nil
		})
	}
	var group errgroup.Group
	// Side by side, their flushes share the disk's.
	group.SetLimit(16)
	for id, public := range signers {
		if _, err := os.Stat(v.path(keysDir, id+".pub")); err != nil {
			group.Go(func() error { return WriteFile(v.path(keysDir, id+".pub"), public) })
		}
	}
	for name, envelope := range b {
		group.Go(func() error { return v.link(v.path(runsDir, run.ID, name), envelope) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return v.appendToLog(key, run, func(envelope []byte) error {
		b[evidence.RunFile] = envelope
		if err := v.order().Add(run.ID); err != nil {
			return err
		}
		return WriteFile(v.path(runsDir, run.ID, evidence.RunFile), envelope)
	})
}

func (v Vault) link(path string, envelope []byte) error {
	pooled := v.path(poolDir, digest.FromBytes(envelope).Encoded())
	// Someone may have edited it through an earlier bundle.
	if kept, _ := os.ReadFile(pooled); !slices.Equal(kept, envelope) {
		if err := WriteFile(pooled, envelope); err != nil {
			return err
		}
	}
	if os.MkdirAll(filepath.Dir(path), 0o777) == nil && os.Link(pooled, path) == nil {
		return nil
	}
	return WriteFile(path, envelope)
}

// expire removes what is older than a time. A run goes by its own statement, unless it was killed before it had one.
func (v Vault) expire(before time.Time) {
	for _, dir := range []string{runsDir, poolDir} {
		entries, _ := os.ReadDir(v.path(dir))
		for _, entry := range entries {
			info, err := os.Stat(v.path(dir, entry.Name(), evidence.RunFile))
			if err != nil {
				info, err = entry.Info()
			}
			if err == nil && info.ModTime().Before(before) {
				_ = os.RemoveAll(v.path(dir, entry.Name()))
			}
		}
	}
	if v.LogOnly {
		return
	}
	_ = v.order().Trim(func(id string) bool {
		_, err := os.Stat(v.Bundle(id))
		return errors.Is(err, fs.ErrNotExist)
	})
}

// WriteFile replaces a file whole, and flushes it.
func WriteFile(path string, data []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	return atomicfile.WriteFile(path, data, 0o666)
}
