// Package verify finds the evidence for a file or an image and checks it, as `ingot verify` and `ingot admit` do.
// The checks themselves are in the packages evidence and admit.
package verify

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/images"
	"github.com/ingot-ci/ingot/internal/evidence/admit"
	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/system/userfile"
)

// ErrNoKey is the mistake of asking for a verification without trusting any key.
var ErrNoKey = fault.Usage(errors.New("a signature proves nothing without --key, which names whom to believe"))

// Subject is the file or the image that the user asks about.
type Subject struct {
	// Name is the path or the reference that the user has given.
	Name   string
	Digest digest.Digest

	uri string
	// ref is nil unless the subject is an image in a registry.
	ref *images.Ref
	// archived is the digest of the image in a file that is an OCI archive. damage says why such a file holds none.
	archived digest.Digest
	damage   error
}

// ReadSubject hashes the named file. If there is no such file and the name has a tag or a digest, it asks the
// image's registry.
func ReadSubject(ctx context.Context, name string) (*Subject, error) {
	file, err := os.Open(name)
	if err == nil {
		defer file.Close()
		return readFile(name, file)
	}

	ref, refErr := images.ParseRef(name)
	// Without a tag or digest, a mistyped path would be looked up on Docker Hub.
	isImage := refErr == nil && strings.Contains(path.Base(name), ":")
	if !errors.Is(err, fs.ErrNotExist) || !isImage {
		return nil, fault.Mistake(err, "name a file, or an image with its tag or digest")
	}
	current, err := images.Current(ctx, ref)
	if err != nil {
		return nil, err
	}
	return &Subject{Name: name, Digest: current, uri: "oci://" + ref.FullName(), ref: &ref}, nil
}

// readFile reads a file in one pass, so that its digest and that of an image in it are of the same bytes.
func readFile(name string, file io.Reader) (*Subject, error) {
	digester := digest.SHA256.Digester()
	content := io.TeeReader(file, digester.Hash())
	archived, damage := images.CheckArchive(content)
	if errors.Is(damage, images.ErrNoArchive) {
		damage = nil
	}
	if _, err := io.Copy(io.Discard, content); err != nil {
		return nil, fault.Mistake(err, "name one file")
	}

	return &Subject{
		Name:     name,
		Digest:   digester.Digest(),
		uri:      admit.FileURI(userfile.Resolve(name)),
		archived: archived,
		damage:   damage,
	}, nil
}
