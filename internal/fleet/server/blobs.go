package server

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"strconv"

	"connectrpc.com/connect"
	"github.com/dustin/go-humanize"
	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/internal/fleet/api"
	"github.com/ingot-ci/ingot/internal/fleet/database"
	"github.com/ingot-ci/ingot/internal/store/cas"
)

// errNoBlob is for a blob that a project never had, or has lost.
var errNoBlob = errors.New("the server lacks the blob")

func checkDigests(digests ...digest.Digest) error {
	for _, d := range digests {
		if d.Validate() != nil || d.Algorithm() != digest.SHA256 {
			return invalid("%.100q is no SHA-256 digest", d)
		}
	}
	return nil
}

// lacking returns the blobs that a bearer cannot use without sending them. A job
// has to show that it has one that it was not given, or it could name any of its project's.
func (s *Server) lacking(
	ctx context.Context,
	b *bearer,
	project string,
	digests []digest.Digest,
) ([]digest.Digest, error) {
	if err := checkDigests(digests...); err != nil {
		return nil, err
	}
	missing, err := s.db.Blobs().Missing(ctx, project, digests)
	if err != nil || b.role != api.Worker {
		return missing, err
	}
	ungranted, err := s.db.Blobs().Ungranted(ctx, b.job.ID, digests)
	return append(missing, ungranted...), err
}

func (s *Server) require(ctx context.Context, b *bearer, project string, digests []digest.Digest) error {
	missing, err := s.lacking(ctx, b, project, digests)
	if err == nil && len(missing) > 0 {
		return unable("the blob %s has not been sent", missing[0])
	}
	return err
}

func (s *Server) missingBlobs(ctx context.Context, b *bearer, request api.Digests) (missing api.Digests, err error) {
	project, err := b.project(request.Project)
	if err == nil {
		missing.Digests, err = s.lacking(ctx, b, project, request.Digests)
	}
	return missing, err
}

func blobOf(r *http.Request, b *bearer) (project string, d digest.Digest, err error) {
	project, err = b.project(r.URL.Query().Get("project"))
	if err != nil {
		return "", "", err
	}
	d = digest.Digest(r.PathValue("digest"))
	return project, d, checkDigests(d)
}

// copyBlob hands a blob to use. One that is gone or damaged is forgotten, so that it is sent or made afresh.
func (s *Server) copyBlob(
	ctx context.Context,
	project string,
	d digest.Digest,
	use func(content io.Reader, size int64) error,
) error {
	blob, err := s.db.Blobs().Get(ctx, project, d)
	if errors.Is(err, database.ErrNotFound) {
		return fmt.Errorf("%w %s", errNoBlob, d)
	} else if err != nil {
		return err
	}
	content, err := s.blobs.open(ctx, project, d)
	if err == nil {
		defer content.Close()
		err = use(content, blob.Size)
	}
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, cas.ErrDamaged) {
		s.Log.Warn("a blob is lost", "project", project, "digest", d, "error", err)
		return errors.Join(fmt.Errorf("%w %s", errNoBlob, d), s.db.Blobs().Delete(context.WithoutCancel(ctx), project, d))
	}
	return err
}

func (s *Server) getBlob(w http.ResponseWriter, r *http.Request, b *bearer) error {
	project, d, err := blobOf(r, b)
	if err != nil {
		return err
	}
	if b.role == api.Worker {
		if ungranted, err := s.db.Blobs().Ungranted(r.Context(), b.job.ID, []digest.Digest{d}); err != nil {
			return err
		} else if len(ungranted) > 0 {
			return refuse(connect.CodePermissionDenied, "the blob %s is not this job's", d)
		}
	}
	sending := false
	err = s.copyBlob(r.Context(), project, d, func(content io.Reader, size int64) error {
		sending = true
		w.Header().Set("Content-Type", "application/octet-stream")
		w.Header().Set("Content-Length", strconv.FormatInt(size, 10))
		_, err := io.Copy(w, content)
		return err
	})
	if err != nil && sending {
		panic(http.ErrAbortHandler)
	} else if errors.Is(err, errNoBlob) {
		return connect.NewError(connect.CodeNotFound, err)
	}
	return err
}

func (s *Server) putBlob(w http.ResponseWriter, r *http.Request, b *bearer) error {
	project, d, err := blobOf(r, b)
	if err != nil {
		return err
	}
	tooLarge := refuse(connect.CodeResourceExhausted,
		"a blob may have %s, and this has more; see the server's --max-blob", humanize.IBytes(uint64(s.MaxBlob)))
	if r.ContentLength > s.MaxBlob {
		return tooLarge
	}
	if err := s.space.require(); err != nil {
		return err
	}
	ctx := r.Context()
	blob, err := s.blobs.put(ctx, project, d, http.MaxBytesReader(w, r.Body, s.MaxBlob))
	if _, over := errors.AsType[*http.MaxBytesError](err); over {
		return tooLarge
	} else if errors.Is(err, cas.ErrDamaged) {
		return connect.NewError(connect.CodeInvalidArgument, err)
	} else if err != nil {
		return err
	}
	return s.db.Write(ctx, func(tx database.Tx) error {
		if err := tx.Blobs().Add(ctx, blob); err != nil || b.role != api.Worker {
			return err
		}
		return tx.Blobs().Grant(ctx, b.job.ID, d)
	})
}
