package servertest

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"time"

	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/images"
	"github.com/ingot-ci/ingot/internal/fleet/api"
	"github.com/ingot-ci/ingot/internal/store/archive"
)

// patience covers a server's restart, and its limit on requests.
const patience = time.Minute

// Put uploads a blob.
func Put(ctx context.Context, client *api.Client, project string, content []byte) (digest.Digest, error) {
	d := digest.FromBytes(content)
	return d, api.Retry(ctx, patience,
		func() error { return client.Put(ctx, project, d, io.NopCloser(bytes.NewReader(content))) })
}

// Prepare sends a source of one file and an image of none, and returns a submission of some jobs that run in that.
func Prepare(ctx context.Context, client *api.Client, project, jobs, content string) (s api.Submission, err error) {
	var source bytes.Buffer
	files := archive.NewWriter(&source)
	_ = files.Add(archive.Entry{Path: "file", Mode: 0o644, Size: int64(len(content))})
	_, _ = io.WriteString(files, content)
	_ = files.Close()
	config := fmt.Appendf(nil, `{"os": "linux", "architecture": %q}`, images.HostPlatform()[len("linux/"):])
	manifest := fmt.Appendf(nil, `{"schemaVersion": 2, "config": {"digest": %q, "size": %d}}`, digest.FromBytes(config),
		len(config))
	s = api.Submission{
		ProjectRef: api.ProjectRef{Project: project},
		Nonce:      rand.Text(),
		Files:      archive.Files{Base: digest.FromBytes(source.Bytes())},
		Definition: api.Definition{
			File:  "ingot.yml",
			Files: map[string][]byte{"ingot.yml": []byte("defaults: {image: 'empty:1'}\njobs:\n" + jobs)},
		},
		Imports: []api.Import{
			{
				Name:      "empty:1",
				Root:      digest.FromBytes(manifest),
				Documents: []digest.Digest{digest.FromBytes(config), digest.FromBytes(manifest)},
			},
		},
	}
	for _, blob := range [][]byte{source.Bytes(), config, manifest} {
		if err == nil {
			_, err = Put(ctx, client, project, blob)
		}
	}
	return s, err
}

// Follow passes each event of a run to see, until that is true or the run has ended. Only then does it return the run.
func Follow(ctx context.Context, client *api.Client, run string, see func(api.Event) bool) (*api.Run, error) {
	for cursor := (api.Cursor{Run: run}); ; {
		asked := time.Now()
		news, err := api.Follow.Insist(ctx, client, patience, cursor)
		for _, event := range news.Events {
			if see(event) {
				return nil, nil
			}
		}
		cursor.After = news.Next
		if err != nil || news.Ended != nil {
			return news.Ended, err
		}
		time.Sleep(api.FollowPause - time.Since(asked))
	}
}
