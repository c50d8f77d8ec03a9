package runner

import (
	"errors"
	"io"
	"regexp"

	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/internal/store/cas"
)

var digestInText = regexp.MustCompile(`sha256:[0-9a-f]{64}`)

// findDamage checks the blobs that BuildKit's error names. A damaged one is
// the better explanation, and is removed so that the next run makes it afresh.
func findDamage(store *cas.Store, err error) error {
	for _, d := range digestInText.FindAllString(err.Error(), -1) {
		if damage := store.Copy(io.Discard, digest.Digest(d)); errors.Is(damage, cas.ErrDamaged) {
			return damage
		}
	}
	return err
}
