package release

import (
	"testing"

	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/internal/evidence/attest"
	"github.com/ingot-ci/ingot/internal/keys"
	"github.com/ingot-ci/ingot/internal/keys/signing"
)

// FuzzOpen looks for an envelope that passes as signed, but holds another release than the one that was signed.
func FuzzOpen(f *testing.F) {
	key, _ := signing.New()
	stranger, _ := signing.New()
	genuine := Release{Version: "v1.2.3", Platform: "linux/amd64", Digest: digest.FromString("")}
	other := Release{Version: "v9.0.0", Digest: digest.FromString("")}
	signed, _ := genuine.Sign(key)
	foreign, _ := other.Sign(stranger)
	statement, _ := attest.Sign(key, []byte(`{"version": "v9.0.0", "digest": "`+other.Digest+`"}`))

	trusted := []keys.Public{key.Public()}
	opened, isSigned, err := Open(signed, trusted)
	if opened != genuine || !isSigned {
		f.Fatal(opened, isSigned, err)
	}

	for _, seed := range [][]byte{signed, foreign, statement} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		opened, isSigned, _ := Open(data, trusted)
		if isSigned && opened != genuine {
			t.Errorf("%+v passes as signed", opened)
		}
	})
}
