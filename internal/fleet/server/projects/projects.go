// Package projects keeps what an admin sets for a project: the registries that its runs may use, its vars and
// its secrets.
package projects

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/ingot-ci/ingot/images"
	"github.com/ingot-ci/ingot/internal/fleet/api"
	"github.com/ingot-ci/ingot/internal/fleet/database"
	"github.com/ingot-ci/ingot/internal/fleet/server/auth"
	"github.com/ingot-ci/ingot/internal/fleet/server/convert"
	"github.com/ingot-ci/ingot/internal/fleet/server/refusal"
	"github.com/ingot-ci/ingot/internal/fleet/server/text"
)

// Settings keeps the registries that each project may pull from and push to with the server's credentials.
type Settings struct {
	db    *database.DB
	audit *auth.AuditLog
}

// NewSettings returns the Settings of the projects in a database.
func NewSettings(db *database.DB, audit *auth.AuditLog) *Settings {
	return &Settings{db: db, audit: audit}
}

// List returns all projects.
func (s *Settings) List(ctx context.Context, _ *auth.Caller, _ api.None) ([]api.Project, error) {
	all, err := s.db.Projects().List(ctx)
	return convert.Each(all, convert.ToAPIProject), err
}

// Put creates a project or replaces its settings.
func (s *Settings) Put(ctx context.Context, caller *auth.Caller, settings api.Project) error {
	if err := text.CheckName("a project", settings.Name); err != nil {
		return err
	}
	for _, prefix := range slices.Concat(settings.Pull, settings.Push) {
		if !isImagePrefix(prefix) {
			return refusal.Invalid("%.200q is not HOST or HOST/PATH, such as registry.example.com/team", prefix)
		}
	}
	target := fmt.Sprintf("%s, which may pull from %s and push to %s", settings.Name,
		cmp.Or(strings.Join(settings.Pull, ", "), "nothing private"),
		cmp.Or(strings.Join(settings.Push, ", "), "nothing"))
	return s.audit.Write(ctx, caller, "set project", target, func(tx database.Tx) error {
		return tx.Projects().Put(ctx, convert.ToRecordProject(settings))
	})
}

// isImagePrefix reports whether the full name of an image can begin with a prefix.
func isImagePrefix(prefix string) bool {
	ref, err := images.ParseRef(prefix + "/any/name")
	return err == nil && strings.HasPrefix(ref.FullName(), prefix+"/")
}
