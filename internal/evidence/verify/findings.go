package verify

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"path/filepath"

	"github.com/ingot-ci/ingot/internal/evidence"
	"github.com/ingot-ci/ingot/internal/evidence/attest"
)

// maxRuns is how many of the latest runs that claim a subject are looked at.
const maxRuns = 20

// Sources says where evidence is looked for: in Bundle, or else in the registry of an image, or else in the store.
type Sources struct {
	// Bundle is a folder, or empty.
	Bundle string
	// OpenStore opens the evidence of the user's home. It is called only if it is needed.
	OpenStore func() (attest.Store, error)
}

// Finding is what one bundle says of a subject.
type Finding struct {
	// Verified is nil if the bundle is not genuine.
	*evidence.Verified
	evidence.Origin
	// Refusal says why the bundle does not vouch for the subject. It is nil if the bundle does.
	Refusal error
}

// Folder reads the bundle in a folder, and verifies it.
func Folder(dir string, trust evidence.Trust) (*evidence.Verified, error) {
	bundle, err := evidence.ReadBundle(dir)
	if err != nil {
		return nil, err
	}
	return evidence.Verify(bundle, trust)
}

// Verify returns the finding of the newest run that vouches for the subject. If none does, the finding has only the
// Refusal of the newest run. An error means that the evidence could not be looked for.
func (s *Subject) Verify(ctx context.Context, sources Sources, trust evidence.Trust) (Finding, error) {
	var refusal error
	for finding, err := range s.findings(ctx, sources, trust) {
		if err != nil {
			return Finding{}, err
		}
		if finding.Refusal == nil {
			return finding, nil
		}
		refusal = cmp.Or(refusal, finding.Refusal)
	}
	return Finding{Refusal: refusal}, nil
}

// findings checks each bundle that may be about the subject, newest first. It yields at least one finding or error.
func (s *Subject) findings(ctx context.Context, sources Sources, trust evidence.Trust) iter.Seq2[Finding, error] {
	return func(yield func(Finding, error) bool) {
		switch {
		case sources.Bundle != "":
			yield(s.find(Folder(sources.Bundle, trust)), nil)
		case s.ref != nil:
			s.findInRegistry(ctx, trust, yield)
		default:
			s.findInStore(sources, trust, yield)
		}
	}
}

func (s *Subject) findInRegistry(ctx context.Context, trust evidence.Trust, yield func(Finding, error) bool) {
	referrers, err := attest.Referrers.List(ctx, *s.ref, s.Digest)
	if len(referrers) == 0 {
		yield(Finding{Refusal: fmt.Errorf("its registry has no evidence for %s", s.Digest)}, err)
		return
	}

	for _, referrer := range referrers[:min(len(referrers), maxRuns)] {
		bundle, err := attest.Referrers.Fetch(ctx, *s.ref, referrer)
		if err != nil {
			yield(Finding{}, err)
			return
		}
		if !yield(s.find(evidence.Verify(bundle, trust)), nil) {
			return
		}
	}
}

func (s *Subject) findInStore(sources Sources, trust evidence.Trust, yield func(Finding, error) bool) {
	store, err := sources.OpenStore()
	if err != nil {
		yield(Finding{}, err)
		return
	}
	dirs := store.Find(cmp.Or(s.archived, s.Digest), maxRuns)
	if len(dirs) == 0 {
		unknown := fmt.Errorf("no run in this home has made %s, and --evidence names no bundle", s.Digest)
		yield(Finding{Refusal: cmp.Or(s.damage, unknown)}, nil)
		return
	}

	for _, dir := range dirs {
		if !yield(s.find(Folder(dir, trust)), nil) {
			return
		}
	}
}

// find looks for the subject in a bundle. It takes the two results of the bundle's verification.
func (s *Subject) find(verified *evidence.Verified, refusal error) Finding {
	finding := Finding{Verified: verified, Refusal: refusal}
	if refusal != nil {
		return finding
	}

	finding.Origin, refusal = verified.Find(s.Digest, filepath.Base(s.Name))
	if refusal != nil && s.archived != "" {
		finding.Origin, refusal = verified.Find(s.archived, "image")
	}
	if refusal != nil {
		finding.Refusal = cmp.Or(s.damage, refusal)
		return finding
	}

	isImage := s.ref != nil || finding.Subject.Digest != s.Digest
	if isImage && finding.Subject.Kind != evidence.KindImage {
		finding.Refusal = fmt.Errorf("job %s has made a file with its digest, and no image", finding.Job.Name)
	}
	return finding
}
