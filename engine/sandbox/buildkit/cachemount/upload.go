package cachemount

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

	"github.com/klauspost/compress/zstd"
	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/cache/shared"
	"github.com/ingot-ci/ingot/engine/sandbox"
	"github.com/ingot-ci/ingot/engine/sandbox/buildkit/solve"
	"github.com/ingot-ci/ingot/internal/store/cas"
	"github.com/ingot-ci/ingot/job"
)

const archiveMediaType = "application/vnd.ingot.cache-mount.v1.tar+zstd"

// uploadOrWarn uploads a cache mount, or tells the user why it has not.
func (r *Reservation) uploadOrWarn(ctx context.Context, mount job.Cache) {
	err := r.upload(ctx, mount)
	switch {
	case errors.Is(err, errExposed):
		r.job.Shared.Events(job.Notice{Message: fmt.Sprintf("%s is not uploaded, as %v", describe(mount), err)})
	case err != nil && ctx.Err() == nil:
		r.job.Shared.Warn("%s is not uploaded: %s", describe(mount), r.job.Masked.Mask(err.Error()))
	}
}

// upload sends a cache mount to the shared cache, unless that has the same content already. It runs after the job has
// released its volumes.
func (r *Reservation) upload(ctx context.Context, mount job.Cache) error {
	if !r.job.Shared.Writable() {
		return nil
	}
	// In a group of its own, the upload gets a volume that no step is writing.
	claim := cas.Claim{Holder: cas.HolderOf(r.job.Run, r.job.Spec.Name)}
	volume, release, err := r.lock(ctx, mount, rand.Text(), claim)
	if err != nil {
		return err
	}
	defer release()

	script := packScript
	known := r.job.Shared.Mount(ctx, r.sharedKey(mount), func(*shared.Mount) bool { return true })
	if known != nil {
		script = exitIfUnchanged + script
	}
	blob, err := r.job.Blobs.Create()
	if err != nil {
		return err
	}
	defer blob.Close()
	content, err := r.pack(ctx, volume, failIfExposed+ExitIfWritten+script, blob)
	if err != nil || content == "" {
		return err
	}

	if known == nil || known.Content != content {
		if sent, err := r.send(ctx, mount, blob, content); err != nil || !sent {
			return err
		}
	}
	return r.runScript(ctx, volume, solve.Script{Text: commitStamp})
}

// pack runs a script that prints a tar, and writes that tar compressed to w. It returns the result of contentOf.
func (r *Reservation) pack(ctx context.Context, volume, script string, w io.Writer) (digest.Digest, error) {
	compressed, err := zstd.NewWriter(w, zstd.WithEncoderLevel(zstd.SpeedFastest))
	if err != nil {
		return "", err
	}
	scanner := r.job.NewSecretScanner()
	reader, writer := io.Pipe()
	ended := make(chan error, 1)
	go func() {
		ended <- r.runScript(ctx, volume, solve.Script{Text: script, Stdout: writer})
		_ = writer.Close()
	}()

	content, readErr := contentOf(io.TeeReader(reader, io.MultiWriter(compressed, scanner)))
	_ = reader.CloseWithError(readErr)
	scriptErr := <-ended
	compressErr := compressed.Close()
	scanErr := scanner.Close()
	if err := cmp.Or(scriptErr, readErr, compressErr, scanErr); err != nil {
		return "", err
	}
	if scanner.Found() {
		return "", sandbox.ErrHoldsSecret
	}
	return content, nil
}

// send uploads a packed volume, and reports whether the shared cache has taken it.
func (r *Reservation) send(
	ctx context.Context,
	mount job.Cache,
	blob *cas.Writer,
	content digest.Digest,
) (bool, error) {
	archive, err := blob.Commit(archiveMediaType)
	if err != nil {
		return false, err
	}
	sent := r.job.Shared.PutMount(ctx, r.sharedKey(mount), describe(mount), shared.Mount{
		Archive: archive,
		Content: content,
	})
	// This machine has the volume itself, and needs no copy in its store.
	return sent, r.job.Blobs.Delete(archive.Digest)
}

// contentOf reads a tar to its end, and identifies its files whatever their order, owners and times. It returns "" for
// a stream without files.
func contentOf(stream io.Reader) (digest.Digest, error) {
	var sums [][]byte
	buffer := make([]byte, 256<<10)
	files := tar.NewReader(stream)
	for {
		header, err := files.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return "", err
		}
		hash := sha256.New()
		executable := header.Mode & 0o111
		_, _ = fmt.Fprintf(hash, "%q %c %o %q", header.Name, header.Typeflag, executable, header.Linkname)
		if _, err := io.CopyBuffer(hash, files, buffer); err != nil {
			return "", err
		}
		sums = append(sums, hash.Sum(nil))
	}

	// Padding may follow the end of the archive.
	if _, err := io.Copy(io.Discard, stream); err != nil {
		return "", err
	}
	if len(sums) == 0 {
		return "", nil
	}
	slices.SortFunc(sums, bytes.Compare)
	return digest.FromBytes(bytes.Join(sums, nil)), nil
}
