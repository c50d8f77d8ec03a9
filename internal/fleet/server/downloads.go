package server

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"mime"
	"net/http"
	"os"
	"strings"

	"connectrpc.com/connect"
	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/internal/fleet/api"
	"github.com/ingot-ci/ingot/internal/fleet/database"
)

func jobOf(r *http.Request) api.JobRef {
	query := r.URL.Query()
	return api.JobRef{RunRef: api.RunRef{Run: query.Get("run")}, Job: query.Get("job")}
}

// expired words errNoBlob for a caller, and leaves other errors.
func expired(err error) error {
	if errors.Is(err, errNoBlob) {
		return refuse(connect.CodeNotFound, "that has expired; run the job again to have it")
	}
	return err
}

// attachment sends its header with its first byte, so that an error can be answered until then.
type attachment struct {
	w     http.ResponseWriter
	name  string
	begun bool
}

func (a *attachment) Write(p []byte) (int, error) {
	if !a.begun {
		a.begun = true
		name := strings.NewReplacer("/", "_", `\`, "_").Replace(printable(a.name))
		a.w.Header().Set("Content-Type", "application/octet-stream")
		a.w.Header().Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": name}))
		a.w.Header().Set("Content-Security-Policy", "default-src 'none'; sandbox")
	}
	return a.w.Write(p)
}

// attach answers with a file that no browser shows. It states no length, so that one that breaks off is never taken for whole.
func attach(w http.ResponseWriter, name string, write func(io.Writer) error) error {
	a := &attachment{w: w, name: name}
	err := write(a)
	if err != nil && a.begun {
		panic(http.ErrAbortHandler)
	} else if err == nil {
		_, _ = a.Write(nil)
	}
	return expired(err)
}

// openBlob is for random access, and so checks no digest. A blob in a registry is fetched first.
func (s *Server) openBlob(ctx context.Context, project string, d digest.Digest) (*os.File, error) {
	if _, err := s.db.Blobs().Get(ctx, project, d); errors.Is(err, database.ErrNotFound) {
		return nil, fmt.Errorf("%w %s", errNoBlob, d)
	} else if err != nil {
		return nil, err
	}
	near, err := s.blobs.near(project)
	if err != nil {
		return nil, err
	}
	file, _, err := near.File(d)
	if !errors.Is(err, fs.ErrNotExist) {
		return file, err
	}
	if err := s.copyBlob(ctx, project, d, func(content io.Reader, _ int64) error {
		_, err := near.Receive(d, content)
		return err
	}); err != nil {
		return nil, err
	}
	file, _, err = near.File(d)
	return file, err
}

// sendBlob answers with a whole one.
func (s *Server) sendBlob(
	ctx context.Context,
	w http.ResponseWriter,
	project string,
	d digest.Digest,
	name string,
) error {
	return attach(w, name, func(w io.Writer) error {
		return s.copyBlob(ctx, project, d, func(content io.Reader, _ int64) error {
			_, err := io.Copy(w, content)
			return err
		})
	})
}
