package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/opencontainers/go-digest"
	"github.com/urfave/cli/v3"

	"github.com/ingot-ci/ingot/images"
	"github.com/ingot-ci/ingot/internal/evidence"
	"github.com/ingot-ci/ingot/internal/evidence/admit"
	"github.com/ingot-ci/ingot/internal/evidence/attest"
	"github.com/ingot-ci/ingot/internal/fault"
)

// maxRuns is how many of the latest runs that claim a subject are looked at.
const maxRuns = 20

func evidenceFlag() cli.Flag {
	return &cli.StringFlag{
		Name:  "evidence",
		Usage: "read the bundle in `DIR`, and not this home's evidence or an image's referrers",
	}
}

// subject is the file or image that `verify` or `admit` is asked about.
type subject struct {
	name   string
	digest digest.Digest
	uri    string
	// ref is set for an image in a registry.
	ref *images.Ref
	// inside is the image of a file that is an OCI archive. damage says why such a file holds none.
	inside digest.Digest
	damage error
}

func readSubject(ctx context.Context, name string) (*subject, error) {
	s := &subject{name: name, uri: admit.FileURI(resolve(name))}
	file, err := os.Open(name)
	// Without a tag or digest, a mistyped path would be looked up on Docker Hub.
	if ref, refErr := images.ParseRef(name); errors.Is(err, fs.ErrNotExist) &&
		refErr == nil && strings.Contains(path.Base(name), ":") {
		s.ref, s.uri = &ref, "oci://"+ref.FullName()
		s.digest, err = images.Current(ctx, ref)
		return s, err
	} else if err != nil {
		return nil, fault.Mistake(err, "name a file, or an image with its tag or digest")
	}
	defer file.Close()
	// One pass, so that both digests are of the same bytes.
	digester := digest.SHA256.Digester()
	content := io.TeeReader(file, digester.Hash())
	s.inside, s.damage = images.CheckArchive(content)
	if errors.Is(s.damage, images.ErrNoArchive) {
		s.damage = nil
	}
	if _, err := io.Copy(io.Discard, content); err != nil {
		return nil, fault.Mistake(err, "name one file")
	}
	s.digest = digester.Digest()
	return s, nil
}

// finding is what one bundle says of a subject.
type finding struct {
	*evidence.Verified
	evidence.Origin
	// refusal is why it does not vouch for it, or nil.
	refusal error
}

// findings checks each bundle that may be about the subject, newest first. There is at least one finding, or an error.
func (s *subject) findings(ctx context.Context, cmd *cli.Command, trust evidence.Trust) iter.Seq2[finding, error] {
	check := func(b evidence.Bundle, err error) (f finding) {
		f.refusal = err
		if err == nil {
			f.Verified, f.refusal = evidence.Verify(b, trust)
		}
		if f.refusal != nil {
			return f
		}
		f.Origin, f.refusal = f.Find(s.digest, filepath.Base(s.name))
		if f.refusal != nil && s.inside != "" {
			f.Origin, f.refusal = f.Find(s.inside, "image")
		}
		if f.refusal != nil {
			f.refusal = cmp.Or(s.damage, f.refusal)
		} else if isImage := s.ref != nil || f.Subject.Digest != s.digest; isImage &&
			f.Subject.Kind != evidence.KindImage {
			f.refusal = fmt.Errorf("job %s has made a file with its digest, and no image", f.Job.Name)
		}
		return f
	}
	return func(yield func(finding, error) bool) {
		switch dir := cmd.String("evidence"); {
		case dir != "":
			yield(check(evidence.ReadBundle(dir)), nil)
		case s.ref != nil:
			list, err := attest.Referrers.List(ctx, *s.ref, s.digest)
			if len(list) == 0 {
				yield(finding{refusal: fmt.Errorf("its registry has no evidence for %s", s.digest)}, err)
			}
			for _, referrer := range list[:min(len(list), maxRuns)] {
				if files, err := attest.Referrers.Fetch(ctx, *s.ref, referrer); !yield(check(files, err), err) {
					return
				}
			}
		default:
			home, err := openUnleased()
			var dirs []string
			if err == nil {
				dirs = home.vault().Find(cmp.Or(s.inside, s.digest), maxRuns)
			}
			if len(dirs) == 0 {
				yield(finding{
					refusal: cmp.Or(s.damage,
						fmt.Errorf("no run in this home has made %s, and --evidence names no bundle", s.digest)),
				}, err)
			}
			for _, dir := range dirs {
				if !yield(check(evidence.ReadBundle(dir)), nil) {
					return
				}
			}
		}
	}
}
