package gitrepo

import (
	"archive/zip"
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strconv"
	"strings"

	"github.com/ingot-ci/ingot/internal/fault"
)

const (
	// The extra byte lets a reader see that a file is over 1 MiB.
	yamlSizeLimit  = 1<<20 + 1
	yamlCountLimit = 10_000
	yamlTotalLimit = 64 << 20
)

type blob struct {
	path, id string
	size     int64
}

func (g git) listYAML(ctx context.Context, commit string) ([]blob, error) {
	out, err := g.output(ctx, "ls-tree", "-r", "-z", "--long", "--full-tree", commit)
	if err != nil {
		return nil, err
	}
	var blobs []blob
	var total int64
	for record := range records(out) {
		// The record is "mode type id size\tpath". Zip takes a backslash for a slash.
		head, name, _ := strings.Cut(record, "\t")
		if ext := path.Ext(name); ext != ".yml" && ext != ".yaml" ||
			!strings.HasPrefix(head, "100") || !fs.ValidPath(name) || strings.Contains(name, `\`) {
			continue
		}
		fields := strings.Fields(head)
		size, err := strconv.ParseInt(fields[3], 10, 64)
		if err != nil {
			return nil, fault.WithFix(fmt.Errorf("%w: the content of %q was not sent", errUnreadable, name),
				"run `git fsck` in that repository")
		}
		blobs = append(blobs, blob{path: name, id: fields[2], size: size})
		total += min(size, yamlSizeLimit)
		if total > yamlTotalLimit || len(blobs) > yamlCountLimit {
			return nil, fault.Mistake(fmt.Errorf("commit %s has more than %d YAML files or %d MiB of them", commit,
				yamlCountLimit, yamlTotalLimit>>20),
				"keep the included files in a smaller repository")
		}
	}
	return blobs, nil
}

// zipYAML packs a commit's YAML files. A zip is one file, has checksums, and
// reads as an fs.FS.
func (g git) zipYAML(ctx context.Context, commit string) ([]byte, error) {
	blobs, err := g.listYAML(ctx, commit)
	if err != nil {
		return nil, err
	}
	var ids strings.Builder
	for _, b := range blobs {
		ids.WriteString(b.id + "\n")
	}
	ctx, cancel := context.WithTimeout(ctx, callLimit)
	defer cancel()
	cmd := g.withInput(ids.String()).command(ctx, "cat-file", "--batch")
	stdout, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return nil, err
	}
	data, err := zipBlobs(bufio.NewReader(stdout), blobs)
	// The sizes were known, so git's exit code has nothing to add.
	cancel()
	_ = cmd.Wait()
	if err != nil {
		return nil, fault.WithFix(fmt.Errorf("%w of commit %s: %w", errUnreadable, commit, err), "try again")
	}
	return data, nil
}

// zipBlobs reads the output of `git cat-file --batch`.
func zipBlobs(in *bufio.Reader, blobs []blob) ([]byte, error) {
	var data bytes.Buffer
	out := zip.NewWriter(&data)
	for _, b := range blobs {
		if header, _ := in.ReadString('\n'); header != fmt.Sprintf("%s blob %d\n", b.id, b.size) {
			return nil, fmt.Errorf("git answered %q for %q", header, b.path)
		}
		w, err := out.Create(b.path)
		if err != nil {
			return nil, err
		}
		kept, err := io.CopyN(w, in, min(b.size, yamlSizeLimit))
		if err == nil {
			_, err = io.CopyN(io.Discard, in, b.size-kept+1)
		}
		if err != nil {
			return nil, err
		}
	}
	err := out.Close()
	return data.Bytes(), err
}

// openYAML checks every file of a stored zip, so that damage shows at once.
func openYAML(data []byte) (fs.FS, error) {
	files, err := zip.NewReader(bytes.NewReader(data), int64(len(data)))
	if err != nil {
		return nil, err
	}
	for _, file := range files.File {
		content, err := file.Open()
		if err != nil {
			return nil, err
		}
		_, err = io.Copy(io.Discard, content)
		content.Close()
		if err != nil {
			return nil, err
		}
	}
	return files, nil
}
