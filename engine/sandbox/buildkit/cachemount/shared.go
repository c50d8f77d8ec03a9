package cachemount

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/klauspost/compress/zstd"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/ingot-ci/ingot/cache/shared"
	"github.com/ingot-ci/ingot/engine/sandbox/buildkit/solve"
	"github.com/ingot-ci/ingot/internal/daemon"
	"github.com/ingot-ci/ingot/job"
)

// errSeederSuspended says that a suspended run is in the middle of seeding a volume.
var errSeederSuspended = errors.New("a run that is suspended is filling it")

// Seeds remembers which volumes a run has seeded. To seed a volume is to fill it from the shared cache while it is
// empty. The zero value is ready, and safe for concurrent use.
type Seeds struct {
	mu       sync.Mutex
	byVolume map[string]*seedState
}

type seedState struct {
	once sync.Once
	// halfDone is true where a suspended run is in the middle of seeding the volume.
	halfDone atomic.Bool
}

func (s *Seeds) stateOf(host, volume string) *seedState {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.byVolume == nil {
		s.byVolume = map[string]*seedState{}
	}
	key := host + " " + volume
	if s.byVolume[key] == nil {
		s.byVolume[key] = &seedState{}
	}
	return s.byVolume[key]
}

// Sync seeds each empty volume from the shared cache, and has each uploaded when the run ends. It must be called
// before the attempt's first process, and does nothing when it is called again.
func (m *Mounts) Sync(ctx context.Context, uploads *shared.Uploads) {
	r := m.reservation
	if r.job.Shared == nil || m.synced {
		return
	}
	m.synced = true

	var seeding sync.WaitGroup
	for _, mount := range m.spec.Sandbox.Caches {
		volume := m.volumes[mount.Name]
		seeding.Go(func() { r.seedOnce(ctx, mount, volume) })
		uploads.Defer(r.job.Host+" "+r.sharedKey(mount), func(ctx context.Context) { r.uploadOrWarn(ctx, mount) })
	}
	seeding.Wait()

	for _, volume := range m.volumes {
		if r.seeds.stateOf(r.job.Host, volume).halfDone.Load() {
			m.UseSpares()
			return
		}
	}
}

// sharedKey returns the name of a cache mount in the shared cache.
func (r *Reservation) sharedKey(mount job.Cache) string {
	return volumeFormat + " " + r.job.Spec.Sandbox.Platform + " " + r.nameOf(mount)
}

// describe names a cache mount in a message.
func describe(mount job.Cache) string { return fmt.Sprintf("the cache %q", mount.Name) }

// seedOnce seeds a volume, unless another job of the run has tried. A failure is only a warning.
func (r *Reservation) seedOnce(ctx context.Context, mount job.Cache, volume string) {
	if r.job.Cold {
		return
	}
	state := r.seeds.stateOf(r.job.Host, volume)
	state.once.Do(func() {
		err := r.seed(ctx, mount, volume)
		state.halfDone.Store(errors.Is(err, errSeederSuspended))
		if err != nil && ctx.Err() == nil {
			r.job.Shared.Warn("%s starts empty: %v", describe(mount), err)
		}
	})
}

// seed fills a volume if it is empty, and the shared cache has something for it.
func (r *Reservation) seed(ctx context.Context, mount job.Cache, volume string) error {
	claim := r.job.Claim("another job that is filling " + describe(mount))
	claim.Optional = true
	lock, err := r.client.Daemon.Lock(ctx, daemon.LockRequest{Name: "seed " + volume}, claim)
	if err != nil {
		return err
	}
	defer lock.Release()
	if lock.Bypassed {
		return errSeederSuspended
	}

	// The probe costs a container, so it waits until the shared cache is known to have an archive.
	isEmpty := sync.OnceValues(func() (bool, error) { return r.isEmpty(ctx, volume) })
	found := r.job.Shared.Mount(ctx, r.sharedKey(mount), func(candidate *shared.Mount) bool {
		empty, _ := isEmpty()
		return !empty || r.job.Shared.Fetch(ctx, describe(mount), candidate.Archive)
	})
	if found == nil {
		return nil
	}
	if empty, err := isEmpty(); !empty {
		return err
	}
	r.job.Waiting("filling "+describe(mount)+" from the shared cache", true)
	return r.unpack(ctx, volume, found.Archive)
}

func (r *Reservation) isEmpty(ctx context.Context, volume string) (bool, error) {
	var firstEntry bytes.Buffer
	if err := r.runScript(ctx, volume, solve.Script{Text: probeScript, Stdout: &firstEntry}); err != nil {
		return false, err
	}
	return firstEntry.Len() == 0, nil
}

// unpack extracts a stored archive into a volume. It gives up rather than keep the job waiting for ever.
func (r *Reservation) unpack(ctx context.Context, volume string, archive ocispec.Descriptor) error {
	stored, err := r.job.Blobs.Reader(archive.Digest)
	if err != nil {
		return err
	}
	defer stored.Close()
	plain, err := zstd.NewReader(stored)
	if err != nil {
		return err
	}
	defer plain.Close()

	const minBytesPerSecond = 256 << 10
	limit := time.Minute + time.Duration(archive.Size/minBytesPerSecond)*time.Second
	ctx, cancel := context.WithTimeoutCause(ctx, limit, fmt.Errorf("it was not unpacked within %s", limit))
	defer cancel()
	err = r.runScript(ctx, volume, solve.Script{Text: seedScript, Stdin: io.NopCloser(plain)})
	cause := context.Cause(ctx)
	return cmp.Or(cause, err)
}
