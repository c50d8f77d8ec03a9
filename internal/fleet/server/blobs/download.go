package blobs

import (
	"context"
	"errors"
	"io"
	"mime"
	"net/http"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/internal/fleet/server/refusal"
	"github.com/ingot-ci/ingot/internal/fleet/server/text"
)

// RefuseIfExpired turns ErrMissing into a refusal for someone who asks for a job's log or files.
// It returns any other error as it is.
func RefuseIfExpired(err error) error {
	if errors.Is(err, ErrMissing) {
		return refusal.NotFound("that has expired; run the job again to have it")
	}
	return err
}

// attachment writes a download. It sends its header with its first byte, so that until then an error can still be sent
// as the response.
type attachment struct {
	response http.ResponseWriter
	name     string
	hasBegun bool
}

func (a *attachment) Write(data []byte) (int, error) {
	if !a.hasBegun {
		a.hasBegun = true
		name := strings.NewReplacer("/", "_", `\`, "_").Replace(text.Printable(a.name))
		header := a.response.Header()
		header.Set("Content-Type", "application/octet-stream")
		header.Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": name}))
		header.Set("Content-Security-Policy", "default-src 'none'; sandbox")
	}
	return a.response.Write(data)
}

// SendAttachment answers with the output of write, as a named file that a browser saves and never shows. The answer
// states no length, and a failure breaks its connection, so half a file is never mistaken for a complete one.
func SendAttachment(w http.ResponseWriter, name string, write func(io.Writer) error) error {
	file := &attachment{response: w, name: name}
	err := write(file)
	if err != nil && file.hasBegun {
		panic(http.ErrAbortHandler)
	}
	if err != nil {
		return RefuseIfExpired(err)
	}
	// An empty file needs its header too.
	_, _ = file.Write(nil)
	return nil
}

// Send answers with a whole blob, as SendAttachment does.
func (s *Store) Send(ctx context.Context, w http.ResponseWriter, project string, id digest.Digest, name string) error {
	return SendAttachment(w, name, func(file io.Writer) error {
		return s.Read(ctx, project, id, func(content io.Reader, _ int64) error {
			_, err := io.Copy(file, content)
			return err
		})
	})
}
