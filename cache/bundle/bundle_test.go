package bundle

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/ingot-ci/ingot/internal/store/cas"
	"github.com/ingot-ci/ingot/job"
)

// A job's outcome holds whatever Commit returns, and the run's summary reads the listing even if the job is lost.
func TestThereIsNoBundleWithoutItsListing(t *testing.T) {
	dir := t.TempDir()
	store, err := cas.Open(dir)
	if err != nil {
		t.Fatal(err)
	}
	commit := func() (*job.Bundle, error) {
		writer, err := NewWriter(store)
		if err != nil {
			t.Fatal(err)
		}
		defer writer.Close()
		return writer.Commit()
	}
	whole, err := commit()
	if err != nil {
		t.Fatal(err)
	}

	// A folder in the listing's place makes storing the same listing fail, as a full disk would.
	listing := filepath.Join(dir, "blobs", "sha256", whole.Listing.Digest.Encoded())
	if err := os.Remove(listing); err != nil {
		t.Fatal(err)
	}
	if err := os.Mkdir(listing, 0o755); err != nil {
		t.Fatal(err)
	}
	incomplete, err := commit()
	if incomplete != nil || err == nil {
		t.Errorf("got %+v, %v", incomplete, err)
	}
}
