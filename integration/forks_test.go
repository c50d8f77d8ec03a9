package integration

import (
	"fmt"
	"strings"

	"code.gitea.io/sdk/gitea"

	"github.com/ingot-ci/ingot/internal/fleet/servertest"
)

const markingJobs = `  mark:
    caches: {c: /c}
    steps:
      - {inputs: [], run: echo prepared}
      - echo found $(cat /c/mark 2> /dev/null || echo nothing); cp version /c/mark
`

// keepForksApart follows takeAFork, whose agent has one home and one daemon for all forks.
func (h *hosted) keepForksApart() {
	t := h.t
	head, _, _ := strings.Cut(h.read("ingot.yml"), "jobs:\n")
	h.write("ingot.yml", head+"jobs:\n"+markingJobs)
	h.git("add", "ingot.yml")
	push := func(user servertest.GiteaUser, name, version string) string {
		commit := h.commit(version)
		h.git("push", h.forge.Remote(user, name+"/shop"), "HEAD:refs/heads/change")
		return commit
	}
	// approve returns the output of a commit's run, and whether its first step was reused.
	approve := func(commit string) string {
		run := h.status(commit, "ingot/pull_request", gitea.StatusPending, "Waiting for a maintainer")
		h.ok("approve", run)
		client := h.start("attach", run, "--json").exits(0)
		return fmt.Sprint(client.stderr.String(), "reused: ", client.document().Jobs[0].Steps[0].Cached)
	}
	users := map[string]servertest.GiteaUser{}
	for _, name := range []string{"early", "late"} {
		user := h.forge.CreateUser(name)
		users[name] = user
		reader := gitea.AddCollaboratorOption{Permission: new(gitea.AccessModeRead)}
		_, err := h.maintainer.Client.AddCollaborator("maintainer", "shop", name, reader)
		must(t, err)
		_, _, err = user.Client.CreateFork("maintainer", "shop", gitea.CreateForkOption{})
		must(t, err)
		commit := push(user, name, name)
		request := gitea.CreatePullRequestOption{Head: name + ":change", Base: "main", Title: "Mark"}
		_, _, err = user.Client.CreatePullRequest("maintainer", "shop", request)
		must(t, err)
		requireText(t, approve(commit), "| found nothing", "reused: false")
	}
	requireText(t, approve(push(users["early"], "early", "again")), "| found early", "reused: true")
}
