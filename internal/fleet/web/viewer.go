package web

import (
	"slices"

	"connectrpc.com/connect"

	"github.com/ingot-ci/ingot/internal/fleet/api"
)

// viewer decides which buttons to show. The API decides what they do.
type viewer struct {
	api.Viewer
	Known bool
}

// In has no Project where the viewer does not know of it.
func (v viewer) In(project string) api.Membership {
	if i := slices.IndexFunc(v.Projects, func(m api.Membership) bool { return m.Project == project }); i >= 0 {
		return v.Projects[i]
	}
	return api.Membership{}
}

func (v viewer) MayAct(project string) bool {
	return v.IsAdmin() || v.In(project).Role == api.Member || v.In(project).Role == api.Admin
}

func (v viewer) MayStart(project string) bool {
	return v.MayAct(project) && v.In(project).Repository != ""
}

func (v viewer) IsAdmin() bool { return v.Everywhere == api.Admin }

func (v viewer) need(project string) error {
	if !v.MayAct(project) {
		return refuse(connect.CodePermissionDenied, "this takes a member of the project")
	}
	return nil
}
