package web

import (
	"net/url"
	"testing"

	"github.com/ingot-ci/ingot/internal/fleet/api"
)

func TestARunSaysWhatTheServerHasNoRoomFor(t *testing.T) {
	site := newTestSite(t)
	state := api.RunState{
		Run:  api.Run{ID: "r", Project: "shop", Status: api.Running},
		Jobs: []api.JobState{{Node: api.Node{Name: "a"}, Status: api.Waiting}},
	}
	for _, page := range []string{"/runs/r", "/runs/r/job?name=a"} {
		state.Trouble = ""
		setResponse(site, api.GetJobs, state)
		site.checkPage(page, nil, "!has made room")
		state.Trouble = "the server's disk is full"
		setResponse(site, api.GetJobs, state)
		site.checkPage(page, nil, "The server's disk is full", "has made room")
	}
}

func TestARunIsStartedWithoutTheCache(t *testing.T) {
	site := newTestSite(t)
	setResponse(site, api.Start, api.Accepted{Problems: []api.Problem{{Message: "count is missing"}}})
	site.checkPage("/start?project=shop", nil, `name="no-cache">`)
	site.checkPage("/start?project=shop", url.Values{"nonce": {"n"}, "no-cache": {"on"}}, `name="no-cache" checked`)
	if got := site.requests[api.Start.Path]; got != `{"project":"shop","nonce":"n","no_cache":true}` {
		t.Errorf("the API got %s", got)
	}
}
