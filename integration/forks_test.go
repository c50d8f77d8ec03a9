package integration

import (
	"fmt"
	"strings"

	"code.gitea.io/sdk/gitea"

	"github.com/ingot-ci/ingot/internal/fleet/servertest"
)

// markingJobs has a job that prints the mark which it finds in its cache mount, and leaves its own.
const markingJobs = `  mark:
    caches: {c: /c}
    steps:
      - {inputs: [], run: echo prepared}
      - echo found $(cat /c/mark 2> /dev/null || echo nothing); cp version /c/mark
`

// checkForkIsolation checks that two forks share neither cache mounts nor steps, and that a fork finds its own again.
// It must follow checkForkPullRequest, whose agent has one home and one daemon for all forks.
func (g *giteaRepo) checkForkIsolation() {
	t := g.t
	head, _, _ := strings.Cut(g.read("ingot.yml"), "jobs:\n")
	g.write("ingot.yml", head+"jobs:\n"+markingJobs)
	g.git("add", "ingot.yml")
	push := func(user servertest.GiteaUser, name, version string) string {
		commit := g.commit(version)
		g.git("push", g.forge.Remote(user, name+"/shop"), "HEAD:refs/heads/change")
		return commit
	}
	// approve returns the output of a commit's run, and whether its first step was reused.
	approve := func(commit string) string {
		run := g.awaitStatus(commit, "ingot/pull_request", gitea.StatusPending, "Waiting for a maintainer")
		g.mustRun("approve", run)
		client := g.start("attach", run, "--json").exits(0)
		return fmt.Sprint(client.stderr.String(), "reused: ", client.document().Jobs[0].Steps[0].Cached)
	}
	users := map[string]servertest.GiteaUser{}
	for _, name := range []string{"early", "late"} {
		user := g.forge.CreateUser(name)
		users[name] = user
		reader := gitea.AddCollaboratorOption{Permission: new(gitea.AccessModeRead)}
		_, err := g.maintainer.Client.AddCollaborator("maintainer", "shop", name, reader)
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
