package runner

import (
	"archive/tar"
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/klauspost/compress/zstd"
	gateway "github.com/moby/buildkit/frontend/gateway/client"
	"github.com/moby/buildkit/solver/pb"
	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/cache/shared"
	"github.com/ingot-ci/ingot/internal/daemon"
	"github.com/ingot-ci/ingot/internal/store/cas"
	"github.com/ingot-ci/ingot/job"
	"github.com/ingot-ci/ingot/translate"
	"github.com/ingot-ci/ingot/translate/stepcall"
)

// These scripts run at the top of a cache's volume. The file "shared" is older
// than all that has changed since the last snapshot, also by a clock of whole seconds.
const (
	stampNow    = `touch -d "@$(($(date +%s) - 2))" shared.new`
	keepStamp   = `[ ! -e shared.new ] || mv shared.new shared`
	probeScript = `ls -A data 2>/dev/null | head -n 1`
	// Files move in only once all have arrived. None may pass for fresh: not by
	// the ledger, and not by the clock of the machine that made it.
	seedScript = `trap 'cat >/dev/null' EXIT
` + stampNow + `
rm -rf seed; mkdir -p seed data
tar -xpf - -C seed
find seed ! -type l -newer shared.new -exec touch -c -r shared.new {} +
rm -f ledger owner meta/last
find seed -mindepth 1 -maxdepth 1 -exec sh -c 'mv "$@" data/' sh {} +
rmdir seed; touch -r shared.new data; ` + keepStamp
	refuseExposed = `[ ! -e ` + stepcall.VolumeExposed + ` ] || { echo ` + exposedWord + ` >&2; exit 1; }
`
	exposedWord   = "ingot-exposed"
	skipUnchanged = `[ ! -e shared ] || [ -n "$(find data -newer shared | head -n 1)" ] || exit 0
`
	saveScript = `[ -n "$(` + probeScript + `)" ] || exit 0
` + stampNow + `
tar -cf - -C data .
` + refuseExposed

	snapshotMediaType = "application/vnd.ingot.cache-mount.v1.tar+zstd"
)

func (e *execution) mountKey(cache job.Cache) string {
	return volumeFormat + " " + e.Spec.Sandbox.Platform + " " + cache.Name
}

// inVolume runs a script to its end at the top of a cache's volume.
func (e *execution) inVolume(ctx context.Context, client gateway.Client, id string, task errand) (err error) {
	task.volume = gateway.Mount{Dest: "/dev/volume", MountType: pb.MountType_CACHE, CacheOpt: &pb.CacheOpt{ID: id}}
	if e.stock != nil {
		task.volume.Ref, err = solveChain(ctx, client, translate.Volume(e.Spec))
		if err != nil {
			return err
		}
	}
	wait, stop, err := startErrand(ctx, client, e.Spec, task)
	if err != nil {
		return err
	}
	defer stop()
	err = wait()
	if err != nil && strings.Contains(err.Error(), exposedWord) {
		return errExposed
	}
	return err
}

var errExposed = errors.New("a step with a secret has used it")

// tend runs a script that has no input or output.
func (e *execution) tend(ctx context.Context, id, script string) error {
	return e.inSession(ctx, func(ctx context.Context, client gateway.Client) error {
		return e.inVolume(ctx, client, id, errand{script: script, stdout: io.Discard})
	})
}

// warmCaches comes before the job's first process. It seeds each empty cache, and has each uploaded when the run ends.
func (e *execution) warmCaches(ctx context.Context) {
	if e.Shared == nil || e.warmed {
		return
	}
	e.warmed = true
	var seeding sync.WaitGroup
	for _, cache := range e.Spec.Sandbox.Caches {
		volume := e.Host + " " + e.cacheIDs[cache.Name]
		once, _ := e.Lanes.seeded.LoadOrStore(volume, &sync.Once{})
		seeding.Go(func() {
			once.(*sync.Once).Do(func() {
				if e.Cold {
					return
				}
				err := e.seed(ctx, cache)
				if errors.Is(err, errSeederSuspended) {
					e.Lanes.halfSeeded.Store(volume, true)
				}
				if err != nil && ctx.Err() == nil {
					e.Shared.Warn("the cache %q starts empty: %v", cache.Name, err)
				}
			})
		})
		e.Uploads.Defer(e.Host+" "+e.mountKey(cache), func(ctx context.Context) {
			if err := e.snapshot(ctx, cache); errors.Is(err, errExposed) {
				e.Shared.Events(job.Notice{
					Message: fmt.Sprintf("the cache %q is not uploaded, as %v", cache.Name, err),
				})
			} else if err != nil && ctx.Err() == nil {
				e.Shared.Warn("the cache %q is not uploaded: %s", cache.Name, e.masked.Mask(err.Error()))
			}
		})
	}
	seeding.Wait()
	for _, id := range e.cacheIDs {
		if _, isHalfSeeded := e.Lanes.halfSeeded.Load(e.Host + " " + id); isHalfSeeded {
			e.useOtherCaches()
			break
		}
	}
}

// seed has a session of its own, so that its stream holds up no other.
func (e *execution) seed(ctx context.Context, cache job.Cache) error {
	id := e.cacheIDs[cache.Name]
	claim := e.claim(e.Spec, fmt.Sprintf("another job that is filling the cache %q", cache.Name))
	claim.Optional = true
	lock, err := e.Daemon.Lock(ctx, daemon.LockRequest{Name: "seed " + id}, claim)
	if err != nil {
		return err
	}
	defer lock.Release()
	if lock.Overtook {
		return errSeederSuspended
	}
	isEmpty := sync.OnceValues(func() (bool, error) {
		var first bytes.Buffer
		err := e.inSession(ctx, func(ctx context.Context, client gateway.Client) error {
			return e.inVolume(ctx, client, id, errand{script: probeScript, stdout: &first})
		})
		return first.Len() == 0 && err == nil, err
	})
	what := fmt.Sprintf("the cache %q", cache.Name)
	found := e.Shared.Mount(ctx, e.mountKey(cache), func(m *shared.Mount) bool {
		empty, _ := isEmpty()
		return !empty || e.Shared.Fetch(ctx, what, m.Archive)
	})
	if found == nil {
		return nil
	} else if empty, err := isEmpty(); !empty {
		return err
	}
	e.waiting(e.Spec, "filling "+what+" from the shared cache", true)
	stored, err := e.Blobs.Reader(found.Archive.Digest)
	if err != nil {
		return err
	}
	defer stored.Close()
	plain, err := zstd.NewReader(stored)
	if err != nil {
		return err
	}
	defer plain.Close()
	const slowest = 256 << 10
	limit := time.Minute + time.Duration(found.Archive.Size/slowest)*time.Second
	ctx, cancel := context.WithTimeoutCause(ctx, limit, fmt.Errorf("it was not unpacked within %s", limit))
	defer cancel()
	err = e.inSession(ctx, func(ctx context.Context, client gateway.Client) error {
		return e.inVolume(ctx, client, id, errand{script: seedScript, stdin: io.NopCloser(plain), stdout: io.Discard})
	})
	return cmp.Or(context.Cause(ctx), err)
}

// snapshot uploads a cache, unless it holds what the shared cache has.
func (e *execution) snapshot(ctx context.Context, cache job.Cache) error {
	if !e.Shared.Writable() {
		return nil
	}
	// In a group of its own, it gets a volume that no step is writing.
	id, release, err := e.lockCache(ctx, e.Task, cache, rand.Text(), cas.Claim{
		Holder: cas.HolderOf(e.Run, e.Spec.Name),
	})
	if err != nil {
		return err
	}
	defer release()
	script := saveScript
	known := e.Shared.Mount(ctx, e.mountKey(cache), func(*shared.Mount) bool { return true })
	if known != nil {
		script = skipUnchanged + script
	}
	blob, err := e.Blobs.Create()
	if err != nil {
		return err
	}
	defer blob.Close()
	compressed, _ := zstd.NewWriter(blob, zstd.WithEncoderLevel(zstd.SpeedFastest))
	stream, streamEnd := io.Pipe()
	scanner := e.anySecret()
	ended := make(chan error, 1)
	go func() {
		ended <- e.inSession(ctx, func(ctx context.Context, client gateway.Client) error {
			return e.inVolume(ctx, client, id, errand{
				script: refuseExposed + exitIfWritten + script,
				stdout: streamEnd,
			})
		})
		_ = streamEnd.Close()
	}()
	var snapshot shared.Mount
	snapshot.Content, err = contentOf(io.TeeReader(stream, io.MultiWriter(compressed, scanner)))
	_ = stream.CloseWithError(err)
	err = cmp.Or(<-ended, err, compressed.Close(), scanner.Close())
	if err != nil {
		return err
	} else if scanner.Found() {
		return errHoldsSecret
	} else if snapshot.Content == "" {
		return nil
	}
	if known == nil || known.Content != snapshot.Content {
		snapshot.Archive, err = blob.Commit(snapshotMediaType)
		if err != nil {
			return err
		}
		sent := e.Shared.PutMount(ctx, e.mountKey(cache), fmt.Sprintf("the cache %q", cache.Name), snapshot)
		// This machine has the cache itself.
		if err := e.Blobs.Delete(snapshot.Archive.Digest); err != nil || !sent {
			return err
		}
	}
	return e.tend(ctx, id, keepStamp)
}

// contentOf reads a tar to its end. It returns "" for one of nothing.
func contentOf(stream io.Reader) (digest.Digest, error) {
	var sums [][]byte
	buffer := make([]byte, 256<<10)
	for files := tar.NewReader(stream); ; {
		header, err := files.Next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return "", err
		}
		hash := sha256.New()
		_, _ = fmt.Fprintf(hash, "%q %c %o %q", header.Name, header.Typeflag, header.Mode&0o111, header.Linkname)
		if _, err := io.CopyBuffer(hash, files, buffer); err != nil {
			return "", err
		}
		sums = append(sums, hash.Sum(nil))
	}
	if _, err := io.Copy(io.Discard, stream); err != nil || len(sums) == 0 {
		return "", err
	}
	slices.SortFunc(sums, bytes.Compare)
	return digest.FromBytes(bytes.Join(sums, nil)), nil
}
