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
		silent := func(context.Context, func()) error {
			<-stuck
			return nil
		}
		slow := func(ctx context.Context, progress func()) error {
			for ctx.Err() == nil {
				time.Sleep(time.Second)
				progress()
			}
			return ctx.Err()
		}

		calls := map[string]func(context.Context, func()) error{"no answer for 10s": silent, "less than 1 MiB": slow}
		for want, call := range calls {
			began := time.Now()
			err := doWithWatchdog(t.Context(), 10*time.Second, 5<<20, call)
			if err == nil || !strings.Contains(err.Error(), want) || time.Since(began) > 35*time.Second {
				t.Errorf("after %s: %v, want %s", time.Since(began), err, want)
			}
		}
		// The slow call goes on in the background until it wakes.
		time.Sleep(2 * time.Second)
	})
}

// slowFolder answers each lookup just within a time-out of ten seconds.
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
			c.getEntry(t.Context(), entryName{})
		}
		if warnings != 1 || time.Since(began) > 30*time.Second {
			t.Errorf("%d warnings in %s", warnings, time.Since(began))
		}
	})
}

func FuzzEntry(f *testing.F) {
	name := entryName{Kind: resultKind, Project: "project", Scope: cache.Branch, Key: "key"}
	trustedName := name
	trustedName.Scope = cache.Trusted
	seed, _ := newEntry(name, ocispec.Descriptor{Digest: digest.FromString("")}, nil, nil)
	f.Add(seed)
	f.Fuzz(func(t *testing.T, data []byte) {
		record, err := checkEntry(data, name, nil)
		if err == nil && record.Digest.Validate() != nil {
			t.Errorf("%q passes for a digest", record.Digest)
		}
		if _, err := checkEntry(data, trustedName, nil); err == nil {
			t.Error("an entry is trusted without a key")
		}
	})
}
