package servertest

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/images"
	"github.com/ingot-ci/ingot/internal/fleet/api"
	"github.com/ingot-ci/ingot/internal/store/archive"
)

// retryFor covers a server's restart, and its limit on requests.
const retryFor = time.Minute

// Put uploads a blob, and returns its digest.
func Put(ctx context.Context, client *api.Client, project string, content []byte) (digest.Digest, error) {
	d := digest.FromBytes(content)
	err := api.Retry(ctx, retryFor, func() error {
		return client.Put(ctx, project, d, io.NopCloser(bytes.NewReader(content)))
	})
	return d, err
}

// Prepare uploads a source that has one file with some content, and an image without any files. It returns a submission
// of a pipeline whose jobs, which are given as YAML, run in that image.
func Prepare(ctx context.Context, client *api.Client, project, jobs, content string) (api.Submission, error) {
	source := archiveOf(content)
	config, manifest := emptyImage()
	for _, blob := range [][]byte{source, config, manifest} {
		if _, err := Put(ctx, client, project, blob); err != nil {
			return api.Submission{}, err
		}
	}

	image := api.Import{
		Name:      "empty:1",
		Root:      digest.FromBytes(manifest),
		Documents: []digest.Digest{digest.FromBytes(config), digest.FromBytes(manifest)},
	}
	return api.Submission{
		ProjectRef: api.ProjectRef{Project: project},
		Nonce:      rand.Text(),
		Files:      archive.Files{Base: digest.FromBytes(source)},
		Definition: api.Definition{
			File:  "ingot.yml",
			Files: map[string][]byte{"ingot.yml": []byte("defaults: {image: 'empty:1'}\njobs:\n" + jobs)},
		},
		Imports: []api.Import{image},
	}, nil
}

// archiveOf returns an archive of one file, which is called "file".
func archiveOf(content string) []byte {
	var buffer bytes.Buffer
	files := archive.NewWriter(&buffer)
	_ = files.Add(archive.Entry{Path: "file", Mode: 0o644, Size: int64(len(content))})
	_, _ = io.WriteString(files, content)
	_ = files.Close()
	return buffer.Bytes()
}

// emptyImage returns the documents of an image for this machine's architecture that has no layers.
func emptyImage() (config, manifest []byte) {
	architecture := strings.TrimPrefix(images.HostPlatform(), "linux/")
	config = fmt.Appendf(nil, `{"os": "linux", "architecture": %q}`, architecture)
	manifest = fmt.Appendf(nil, `{"schemaVersion": 2, "config": {"digest": %q, "size": %d}}`,
		digest.FromBytes(config), len(config))
	return config, manifest
}

// Follow passes each event of a run to a function. It returns nil as soon as the function returns true, and otherwise
// returns the run once that has ended.
func Follow(ctx context.Context, client *api.Client, run string, until func(api.Event) bool) (*api.Run, error) {
	cursor := api.Cursor{Run: run}
	for {
		asked := time.Now()
		page, err := api.Follow.CallWithRetry(ctx, client, retryFor, cursor)
		if err != nil {
			return nil, err
		}
		if slices.ContainsFunc(page.Events, until) {
			return nil, nil
		}
		if page.Ended != nil {
			return page.Ended, nil
		}

		cursor.After = page.Next
		time.Sleep(api.FollowPause - time.Since(asked))
	}
}
