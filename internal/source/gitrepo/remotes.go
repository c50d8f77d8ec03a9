package gitrepo

import (
	"archive/zip"
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"unicode"

	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/internal/system/atomicfile"

	"github.com/ingot-ci/ingot/internal/fault"
)

// Remotes keeps the YAML files of git includes, so that a pinned include works
// offline. Each entry is one file that is renamed into place, so processes may
// race or be killed.
type Remotes struct {
	// Dir is created on demand. It holds no URL, only their hashes.
	Dir string
	// Base is where a relative local URL starts.
	Base    string
	Offline bool
}

const offlineFix = "run once with the network"

// Resolve returns the commit of a tag, a branch or a full commit id. As in git,
// a tag wins over a branch of the same name, and "" is HEAD. When Offline, it
// gives the last answer.
func (r Remotes) Resolve(ctx context.Context, url, ref string) (commit string, err error) {
	remote, err := parseAddress(url, r.Base)
	if err != nil {
		return "", err
	}
	if id := strings.ToLower(ref); isID(id) {
		return id, nil
	}
	ref = cmp.Or(ref, "HEAD")
	entry := r.entry(remote, "ref-"+digest.SHA256.FromString(ref).Encoded())
	last, _ := os.ReadFile(entry)
	if r.Offline {
		if !isID(string(last)) {
			return "", fault.WithFix(fmt.Errorf("%q of %s is not known offline", ref, remote), offlineFix)
		}
		return string(last), nil
	}
	commit, err = lookUp(ctx, remote, ref, remote.list)
	if err != nil || commit == string(last) {
		return commit, err
	}
	return commit, writeEntry(entry, []byte(commit))
}

// list runs ls-remote.
func (a address) list(ctx context.Context, patterns ...string) (string, error) {
	tmp, err := newScratch()
	if err != nil {
		return "", err
	}
	defer tmp.remove()
	// An empty repository hides the settings of any that ingot runs in, as in a fetch.
	g, err := tmp.initRepository("")
	if err != nil {
		return "", err
	}
	g.config = []string{"protocol.ext.allow=never"}
	return g.call(ctx, a, append([]string{"ls-remote", "--", string(a)}, patterns...)...)
}

func lookUp(
	ctx context.Context,
	remote address,
	ref string,
	list func(context.Context, ...string) (string, error),
) (string, error) {
	unknown := fault.Mistake(fmt.Errorf("%s has no branch or tag %q", remote, ref),
		"name a branch, a tag or a full commit id")
	if ref[0] == '-' || strings.ContainsAny(ref, `*?[\^`) || strings.ContainsFunc(ref, unicode.IsControl) {
		return "", unknown
	}
	out, err := list(ctx, ref, ref+"^{}")
	if err != nil {
		return "", err
	}
	ids := map[string]string{}
	for line := range strings.SplitSeq(out, "\n") {
		id, name, _ := strings.Cut(line, "\t")
		ids[name] = id
	}
	for _, name := range []string{ref, "refs/tags/" + ref, "refs/heads/" + ref} {
		if id := cmp.Or(ids[name+"^{}"], ids[name]); isID(id) {
			return id, nil
		}
	}
	return "", unknown
}

// Files returns a commit's regular *.yml and *.yaml files, each cut off after
// 1 MiB and a byte. It runs git only if they are not stored.
func (r Remotes) Files(ctx context.Context, url, commit string) (fs.FS, error) {
	remote, err := parseAddress(url, r.Base)
	if err != nil {
		return nil, err
	}
	if !isID(commit) {
		return nil, fault.Mistake(fmt.Errorf("%q is not a full commit id of %s", commit, remote),
			"update the lock file")
	}
	entry := r.entry(remote, commit+".zip")
	// An entry that is damaged counts as missing, and is replaced.
	if data, err := os.ReadFile(entry); err == nil {
		if files, err := openYAML(data); err == nil {
			return files, nil
		}
	}
	if r.Offline {
		return nil, fault.WithFix(fmt.Errorf("commit %s of %s is not stored for offline use", commit, remote),
			offlineFix)
	}
	data, err := download(ctx, remote, commit)
	if err == nil {
		err = writeEntry(entry, data)
	}
	if err != nil {
		return nil, err
	}
	return zip.NewReader(bytes.NewReader(data), int64(len(data)))
}

func download(ctx context.Context, remote address, commit string) ([]byte, error) {
	tmp, err := newScratch()
	if err != nil {
		return nil, err
	}
	defer tmp.remove()
	g, err := tmp.initRepository(commit)
	if err == nil {
		err = g.fetch(ctx, remote, commit)
	}
	if err != nil {
		return nil, err
	}
	data, err := g.zipYAML(ctx, commit)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", remote, err)
	}
	return data, nil
}

func (r Remotes) entry(remote address, name string) string {
	return filepath.Join(r.Dir, digest.SHA256.FromString(remote.identity()).Encoded(), name)
}

func writeEntry(entry string, data []byte) error {
	err := os.MkdirAll(filepath.Dir(entry), 0o700)
	if err == nil {
		err = atomicfile.WriteFile(entry, data, 0o600)
	}
	if err != nil {
		return fault.WithFix(fmt.Errorf("cannot store a git include: %w", err),
			"make the folder writable, or free some space")
	}
	return nil
}
