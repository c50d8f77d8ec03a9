package images

import (
	"archive/tar"
	"bytes"
	"fmt"
	"testing"

	"github.com/opencontainers/go-digest"
)

var manifestDigest = digest.FromString("{}")

func archiveWith(more ...string) []byte {
	var data bytes.Buffer
	out := tar.NewWriter(&data)
	files := append([]string{
		"oci-layout", "{}", "index.json", fmt.Sprintf(`{"manifests": [{"digest": %q}]}`, manifestDigest),
		"blobs/sha256/" + manifestDigest.Encoded(), "{}",
	}, more...)
	for ; len(files) > 0; files = files[2:] {
		_ = out.WriteHeader(&tar.Header{Name: files[0], Size: int64(len(files[1]))})
		_, _ = out.Write([]byte(files[1]))
	}
	_ = out.Close()
	return data.Bytes()
}

func TestAnArchiveHoldsOneImageAndNothingElse(t *testing.T) {
	if got, err := CheckArchive(bytes.NewReader(archiveWith())); got != manifestDigest {
		t.Errorf("got %s, %v", got, err)
	}
	for _, data := range [][]byte{
		archiveWith("manifest.json", "[]"), archiveWith("index.json", "{}"), archiveWith("blobs/sha256/00", "x"),
		append(archiveWith(), archiveWith("manifest.json", "[]")...), []byte("text"),
	} {
		if got, err := CheckArchive(bytes.NewReader(data)); err == nil {
			t.Errorf("an archive of %d bytes passes for %s", len(data), got)
		}
	}
}

func FuzzCheckArchive(f *testing.F) {
	f.Add(archiveWith())
	f.Fuzz(func(t *testing.T, data []byte) {
		if got, err := CheckArchive(bytes.NewReader(data)); err == nil && got.Validate() != nil {
			t.Errorf("it gives %q", got)
		}
	})
}
