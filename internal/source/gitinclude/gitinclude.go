// Package gitinclude fetches the YAML files that a pipeline includes from other git repositories. Its Cache serves
// the command, with the user's own git settings. The server reads includes through gitmirror, which shares ResolveRef
// and ReadYAML.
package gitinclude

import (
	"archive/zip"
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/source/gitcmd"
	"github.com/ingot-ci/ingot/internal/system/atomicfile"
)

const offlineFix = "run once with the network"

// Cache keeps the YAML files of git includes on disk, so that a pinned include works offline. Each entry is one file
// that is renamed into place, so processes may race or be killed.
type Cache struct {
	// Dir is created on demand. It holds no URL, only hashes of URLs.
	Dir string
	// Base is the folder at which a relative local URL starts.
	Base    string
	Offline bool
}

// Resolve returns the commit of a tag, a branch or a full commit id. An empty ref means HEAD. Offline, Resolve
// returns the commit that it last found for the ref.
func (c Cache) Resolve(ctx context.Context, url, ref string) (commit string, err error) {
	remote, err := gitcmd.ParseAddress(url, c.Base)
	if err != nil {
		return "", err
	}
	if id, ok := asCommitID(ref); ok {
		return id, nil
	}

	ref = cmp.Or(ref, "HEAD")
	entry := c.entryPath(remote, "ref-"+digest.SHA256.FromString(ref).Encoded())
	last, _ := os.ReadFile(entry)
	if c.Offline {
		if !gitcmd.IsID(string(last)) {
			return "", fault.WithFix(fmt.Errorf("%q of %s is not known offline", ref, remote), offlineFix)
		}
		return string(last), nil
	}

	commit, err = ResolveRef(ctx, remote, ref, listerOf(remote))
	if err != nil {
		return "", err
	}
	if commit == string(last) {
		return commit, nil
	}
	return commit, writeEntry(entry, []byte(commit))
}

// Files returns the YAML files of a commit, as ReadYAML does. It runs git only if they are not in the cache.
func (c Cache) Files(ctx context.Context, url, commit string) (fs.FS, error) {
	remote, err := gitcmd.ParseAddress(url, c.Base)
	if err != nil {
		return nil, err
	}
	if !gitcmd.IsID(commit) {
		err := fmt.Errorf("%q is not a full commit id of %s", commit, remote)
		return nil, fault.Mistake(err, "update the lock file")
	}

	// An entry that is damaged counts as missing, and is replaced.
	entry := c.entryPath(remote, commit+".zip")
	if files, err := readEntry(entry); err == nil {
		return files, nil
	}
	if c.Offline {
		err := fmt.Errorf("commit %s of %s is not stored for offline use", commit, remote)
		return nil, fault.WithFix(err, offlineFix)
	}

	data, err := download(ctx, remote, commit)
	if err != nil {
		return nil, err
	}
	if err := writeEntry(entry, data); err != nil {
		return nil, err
	}
	return zip.NewReader(bytes.NewReader(data), int64(len(data)))
}

func (c Cache) entryPath(remote gitcmd.Address, name string) string {
	return filepath.Join(c.Dir, digest.SHA256.FromString(remote.Identity()).Encoded(), name)
}

func readEntry(path string) (fs.FS, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	return openZip(data)
}

func writeEntry(path string, data []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return writeError(err)
	}
	if err := atomicfile.WriteFile(path, data, 0o600); err != nil {
		return writeError(err)
	}
	return nil
}

func writeError(err error) error {
	return fault.WithFix(fmt.Errorf("cannot store a git include: %w", err),
		"make the folder writable, or free some space")
}
