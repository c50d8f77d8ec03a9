package distribution

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/opencontainers/go-digest"
)

func TestUnreadableCredentialsAreToldFromOtherErrors(t *testing.T) {
	tag, err := name.NewTag("registry.example.com/team/app:1")
	if err != nil {
		t.Fatal(err)
	}
	for problem, config := range map[string]string{
		"a malformed file": "{",
		"a missing helper": `{"credsStore": "that-is-not-installed"}`,
	} {
		t.Run(problem, func(t *testing.T) {
			folder := t.TempDir()
			t.Setenv("DOCKER_CONFIG", folder)
			if err := os.WriteFile(filepath.Join(folder, "config.json"), []byte(config), 0o600); err != nil {
				t.Fatal(err)
			}
			client := newClient(dockerKeychain{}, &network{}, Patience)

			_, manifestErr := client.Digest(t.Context(), tag)
			_, blobErr := client.OpenBlob(t.Context(), tag.Repository, digest.FromString(content))
			pushErr := client.PutBytes(t.Context(), tag.Repository, []byte(content))
			for _, err := range []error{manifestErr, blobErr, pushErr} {
				if !IsCredentialError(err) {
					t.Errorf("%v does not count as an error of the credentials", err)
				}
			}
		})
	}
}
