package projects

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/ingot-ci/ingot/cache"
	"github.com/ingot-ci/ingot/internal/fleet/database/record"
	"github.com/ingot-ci/ingot/internal/fleet/server/seal"
)

func TestEachScopeGetsOnlyItsSecrets(t *testing.T) {
	key, err := seal.LoadKey(filepath.Join(t.TempDir(), "key"), true)
	if err != nil {
		t.Fatal(err)
	}
	sealed := func(environment, value string, trustedOnly bool) record.Variable {
		variable := record.Variable{
			Project: "shop", Environment: environment, Name: "KEY", Secret: true, TrustedOnly: trustedOnly,
		}
		variable.Value = key.Seal(labelOf(variable), []byte(value))
		return variable
	}
	stored := []record.Variable{sealed("", "general", false), sealed("production", "special", true)}

	for scope, want := range map[cache.Scope]string{
		cache.Trusted: "map[KEY:general] map[KEY:special]",
		cache.Branch:  "map[KEY:general] map[]",
		cache.Fork:    "map[] map[]",
	} {
		secrets, err := OpenSecrets(key, stored, scope, nil)
		if err != nil {
			t.Fatal(err)
		}
		if got := fmt.Sprint(secrets.In("staging"), secrets.In("production")); got != want {
			t.Errorf("the scope %s gets %s, want %s", scope, got, want)
		}
	}

	// Someone who can write the database, but lacks the key, cannot make a secret available to more runs.
	stored[1].TrustedOnly = false
	if _, err := OpenSecrets(key, stored, cache.Branch, nil); err == nil {
		t.Error("a secret has opened although its row was changed")
	}
}
