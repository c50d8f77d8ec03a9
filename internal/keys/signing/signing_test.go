package signing

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ingot-ci/ingot/internal/keys"
)

func TestKeysAreReadHoweverTheyWereSaved(t *testing.T) {
	path := filepath.Join(t.TempDir(), "ci")
	made, err := Generate(path)
	if err != nil {
		t.Fatal(err)
	}
	for _, suffix := range []string{".key", ".pub"} {
		clean, _ := os.ReadFile(path + suffix)
		pasted := "\uFEFF" + strings.ReplaceAll(string(clean), "\n", "\r\n\r\n  ")
		if err := os.WriteFile(path+suffix, []byte(pasted), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	private, err := Read(path + ".key")
	if err != nil {
		t.Fatal(err)
	}
	public, err := keys.Read(path + ".pub")
	signature, _ := private.Sign([]byte("message"))
	if err != nil || public[0].ID() != made.Public().ID() ||
		!public[0].Verifies([]byte("message"), signature) || public[0].Verifies([]byte("other"), signature) {
		t.Errorf("the pair does not work: %v", err)
	}
	if _, err := keys.Read(path + ".key"); err == nil {
		t.Error("a private key passes for a public one")
	}
	if _, err := Read(path + ".pub"); err == nil {
		t.Error("a public key passes for a private one")
	}
}
