package gitinclude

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
	"github.com/ingot-ci/ingot/internal/source/gitcmd"
)

const (
	// maxFileSize is where a file is cut off. The extra byte lets a reader see that the file is over 1 MiB.
	maxFileSize  = 1<<20 + 1
	maxFiles     = 10_000
	maxTotalSize = 64 << 20
)

// ReadYAML returns the regular *.yml and *.yaml files of a commit that git's repository has. Each file is cut off
// after 1 MiB and one byte.
func ReadYAML(ctx context.Context, git gitcmd.Git, commit string) (fs.FS, error) {
	data, err := zipYAML(ctx, git, commit)
	if err != nil {
		return nil, err
	}
	return openZip(data)
}

// blob is a file in a commit.
type blob struct {
	path, id string
	size     int64
}

func listYAML(ctx context.Context, git gitcmd.Git, commit string) ([]blob, error) {
	out, err := git.Output(ctx, "ls-tree", "-r", "-z", "--long", "--full-tree", commit)
	if err != nil {
		return nil, err
	}

	var blobs []blob
	var totalSize int64
	for record := range gitcmd.Records(out) {
		// The record is "mode type id size\tpath". The mode of a regular file starts with 100.
		head, name, _ := strings.Cut(record, "\t")
		if !strings.HasPrefix(head, "100") || !isYAMLPath(name) {
			continue
		}
		fields := strings.Fields(head)
		size, err := strconv.ParseInt(fields[3], 10, 64)
		if err != nil {
			err := fmt.Errorf("%w: the content of %q was not sent", gitcmd.ErrUnreadableObject, name)
			return nil, fault.WithFix(err, "run `git fsck` in that repository")
		}

		blobs = append(blobs, blob{path: name, id: fields[2], size: size})
		totalSize += min(size, maxFileSize)
		if totalSize > maxTotalSize || len(blobs) > maxFiles {
			err := fmt.Errorf("commit %s has more than %d YAML files or %d MiB of them",
				commit, maxFiles, maxTotalSize>>20)
			return nil, fault.Mistake(err, "keep the included files in a smaller repository")
		}
	}
	return blobs, nil
}

// isYAMLPath reports whether a path is a YAML file's, and can be stored in a zip, which takes a backslash for a slash.
func isYAMLPath(name string) bool {
	extension := path.Ext(name)
	if extension != ".yml" && extension != ".yaml" {
		return false
	}
	return fs.ValidPath(name) && !strings.Contains(name, `\`)
}

// zipYAML packs a commit's YAML files. The format is zip because a zip is one file, has checksums, and can be read as
// an fs.FS.
func zipYAML(ctx context.Context, git gitcmd.Git, commit string) ([]byte, error) {
	blobs, err := listYAML(ctx, git, commit)
	if err != nil {
		return nil, err
	}
	var ids strings.Builder
	for _, file := range blobs {
		ids.WriteString(file.id + "\n")
	}

	ctx, cancel := context.WithTimeout(ctx, gitcmd.CallLimit)
	defer cancel()
	cmd := git.WithInput(ids.String()).Command(ctx, "cat-file", "--batch")
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}

	data, err := zipBlobs(bufio.NewReader(stdout), blobs)
	// zipBlobs has checked the output against the known sizes, so git's exit code has nothing to add.
	cancel()
	_ = cmd.Wait()
	if err != nil {
		err := fmt.Errorf("%w of commit %s: %w", gitcmd.ErrUnreadableObject, commit, err)
		return nil, fault.WithFix(err, "try again")
	}
	return data, nil
}

// zipBlobs reads the blobs from the output of `git cat-file --batch`, and returns a zip of them.
func zipBlobs(batch *bufio.Reader, blobs []blob) ([]byte, error) {
	var data bytes.Buffer
	archive := zip.NewWriter(&data)
	for _, file := range blobs {
		header, _ := batch.ReadString('\n')
		if header != fmt.Sprintf("%s blob %d\n", file.id, file.size) {
			return nil, fmt.Errorf("git answered %q for %q", header, file.path)
		}
		content, err := archive.Create(file.path)
		if err != nil {
			return nil, err
		}
		kept, err := io.CopyN(content, batch, min(file.size, maxFileSize))
		if err != nil {
			return nil, err
		}
		// Skip what is cut off, and the newline that follows each blob.
		if _, err := io.CopyN(io.Discard, batch, file.size-kept+1); err != nil {
			return nil, err
		}
	}
	if err := archive.Close(); err != nil {
		return nil, err
	}
	return data.Bytes(), nil
}

// openZip opens a zip and reads each file once, so that damage shows here and not in a later read.
func openZip(data []byte) (fs.FS, error) {
	archive, err := zip.NewReader(bytes.NewReader(data), int64(len(data)))
	if err != nil {
		return nil, err
	}
	for _, file := range archive.File {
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
	return archive, nil
}
