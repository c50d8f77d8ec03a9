package shared

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/ingot-ci/ingot/cache"
	"github.com/ingot-ci/ingot/job"
)

func TestAWaitIsBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stuck := make(chan struct{})
		defer close(stuck)
		for want, call := range map[string]func(context.Context, func()) (bool, error){
			"no answer for 10s": func(context.Context, func()) (bool, error) {
				<-stuck
				return true, nil
			},
			"less than 1 MiB": func(ctx context.Context, alive func()) (bool, error) {
				for ; ctx.Err() == nil; alive() {
					time.Sleep(time.Second)
				}
				return false, ctx.Err()
			},
		} {
			began := time.Now()
			if _, err := bounded(t.Context(), 10*time.Second, 5<<20, call); err == nil ||
				!strings.Contains(err.Error(), want) || time.Since(began) > 35*time.Second {
				t.Errorf("after %s: %v, want %s", time.Since(began), err, want)
			}
		}
		time.Sleep(2 * time.Second)
	})
}

type slowFolder struct{ folder }

func (s slowFolder) Entry(ctx context.Context, tag string) ([]byte, error) {
	time.Sleep(9 * time.Second)
	return s.folder.Entry(ctx, tag)
}

func TestSlowAnswersDoNotAddUp(t *testing.T) {
	dir := t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		warnings := 0
		began := time.Now()
		c, _ := Open(Options{Address: dir, Timeout: 10 * time.Second, Events: func(job.Event) { warnings++ }})
		c.Storage = slowFolder{folder(dir)}
		for range 100 {
			c.ask(t.Context(), name{})
		}
		if warnings != 1 || time.Since(began) > 30*time.Second {
			t.Errorf("%d warnings in %s", warnings, time.Since(began))
		}
	})
}

func FuzzEntry(f *testing.F) {
	n := name{Kind: resultKind, Project: "project", Scope: cache.Branch, Key: "key"}
	seed, _ := newEntry(n, ocispec.Descriptor{Digest: digest.FromString("")}, nil, nil)
	f.Add(seed)
	f.Fuzz(func(t *testing.T, data []byte) {
		if record, err := checkEntry(data, n, nil); err == nil && record.Digest.Validate() != nil {
			t.Errorf("%q passes for a digest", record.Digest)
		}
		if _, err := checkEntry(data, name{Kind: n.Kind, Project: n.Project, Scope: cache.Trusted, Key: n.Key}, nil); err == nil {
			t.Error("an entry is trusted without a key")
		}
	})
}
