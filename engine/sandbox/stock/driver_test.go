package stock

import (
	"errors"
	"testing"

	"github.com/moby/buildkit/session/secrets"

	"github.com/ingot-ci/ingot/internal/daemon/buildkiterr"
	"github.com/ingot-ci/ingot/translate/stepcall"
)

func TestAPermitLetsOneExecutionStartOnce(t *testing.T) {
	var d driver
	d.permit.Store(&permit{execution: "mine", settings: "script"})
	for _, c := range []struct {
		id, want string
		wantErr  error
	}{
		{"TOKEN", "", secrets.ErrNotFound},
		{stepcall.SettingsSecret + "other", "", buildkiterr.ErrNotAllowed},
		{stepcall.SettingsSecret + "mine", "script", nil},
		{stepcall.SettingsSecret + "mine", "", buildkiterr.ErrNotAllowed},
	} {
		got, err := d.GetSecret(t.Context(), c.id)
		if string(got) != c.want || !errors.Is(err, c.wantErr) {
			t.Errorf("%s: got %q, %v", c.id, got, err)
		}
	}
}
