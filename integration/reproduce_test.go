package integration

import (
	"path/filepath"
	"strings"
	"testing"
)

func TestARunIsReproducedElsewhere(t *testing.T) {
	t.Parallel()
	env := newSignedProject(t)
	env.write("jobs.yml", signedJobs+
		`  ticket: {inputs: [], secrets: TOKEN, run: "echo took a ticket; echo number=$RANDOM$$ >> $INGOT_OUTPUT"}
  stamp:
    needs: [ticket, test]
    inputs: []
    caches: {c: /c}
    env: {ALL: "${{ needs.ticket.outputs.number }} ${{ run.id }} ${{ git.sha }} ${{ git.branch }} ${{ vars.v }}"}
    steps:
      - test ! -e /c/used; touch /c/used; echo $ALL > stamp
      - {when: failed, secrets: TOKEN, run: echo raised the alarm}
    artifacts: stamp
  deploy: {needs: package, inputs: [], reuse: false, run: echo deployed | tee receipt, artifacts: receipt}
  staged: {environment: stage, reuse: true, inputs: [], run: echo deployed | tee receipt, artifacts: receipt}
  after: {needs: deploy, inputs: [], run: cp receipt copy, artifacts: copy}
`)
	env.commit()
	env.vars = append(env.vars, "TOKEN=a-secret-value", "INGOT_SHARED_CACHE="+t.TempDir(), "INGOT_SCOPE=branch")
	env.sign("evidence", "-p", "flavour=sweet", "--var", "v=1", "--secret", "TOKEN", "after", "stamp", "staged").
		exits(0)
	env.write("main", "two\n")
	env.commit()

	other := env.cloneElsewhere("../evidence", "../out")
	stock, _ := startStock(t, false)
	cacheDir := t.TempDir()
	other.vars = append(other.vars, "INGOT_SHARED_CACHE="+cacheDir, "INGOT_SCOPE=branch")
	other.admit("reproduced", "evidence", 1)
	// A second rebuild on one host finds nothing of the first.
	for _, rebuild := range []struct{ key, host, message string }{
		{"ci", "local", "no policy counts"},
		{"ci", stock, "no policy counts"},
		{"second", "local", "!no policy counts"},
	} {
		run := other.start("reproduce", "--evidence", "../evidence", "--key", "../ci.pub",
			"--sign-key", "../"+rebuild.key+".key", "--host", rebuild.host).exits(0)
		requireText(t, run.stderr.String(), "3 passed", "!cached", "!| deployed", "!| took a ticket", rebuild.message)
		requireText(t, run.stdout.String(), "✓ build is the same",
			"stamp is the same given the recorded outputs of ticket", "deploy is not rebuilt: it may have side effects",
			"staged is not rebuilt", "after is not rebuilt: it builds on deploy")
		other.admit("reproduced", "evidence", map[string]int{"ci": 1, "second": 0}[rebuild.key])
	}
	other.start("reproduce", "deploy", "--evidence", "../evidence", "--key", "../ci.pub").exits(1)
	other.start("reproduce", "--evidence", "../evidence", "--key", "../second.pub").exits(1).waitFor("not trusted")
	other.start("reproduce", "--evidence", "../evidence", "--key", "../ci.pub", "-C", other.dir).
		exits(2).waitFor("in a clone of git.example.com/team/shop")

	// No cache has been written.
	other.runTool("git", "checkout", "HEAD~")
	requireText(t, other.mustRun("plan", "build", "-p", "flavour=sweet"), "it has not run here before")
	if written, _ := filepath.Glob(filepath.Join(cacheDir, "*")); len(written) > 0 {
		t.Errorf("the shared cache has %v", written)
	}
	// In the home that has the caches, too, everything executes.
	requireText(t, env.start("reproduce", "stamp").exits(0).stderr.String(), "1 passed", "!cached")
}

func TestAJobThatWritesTheDateIsCaught(t *testing.T) {
	t.Parallel()
	env := newSignedProject(t)
	env.write("Dockerfile", "FROM small:1\nRUN cat /proc/sys/kernel/random/uuid > /id\n")
	const unsteady = `mkdir dist; echo steady > dist/steady; { echo built; date; cat /proc/uptime; } > dist/when; ` +
		`touch dist/$(cat /proc/sys/kernel/random/uuid);`
	env.write("jobs.yml", strings.Replace(signedJobs, "mkdir dist;", unsteady, 1)+
		"  copy: {needs: build, inputs: [], run: cp dist/when copy, artifacts: copy}\n  image: {build: {}}\n")
	env.commit()
	env.sign("evidence").exits(0)
	report := env.start("reproduce", "--sign-key", "../second.key").exits(1).stdout.String()
	requireText(t, report, "✗ build differs", "dist/when was", "; line ", "is missing", "is new", "!steady",
		"✓ package is the same",
		"✗ copy differs, and what it was given differs too", "/id differs in layer 2",
		"the first job that differs is build")
	signed, _ := filepath.Glob(filepath.Join(env.home(), "evidence", "runs", "*", "reproduced", "*"))
	if len(signed) > 0 {
		t.Errorf("a mismatch was signed: %v", signed)
	}
	other := env.cloneElsewhere("../evidence")
	requireText(t, other.start("reproduce", "copy", "--evidence", "../evidence", "--key", "../ci.pub", "--json").
		exits(1).stdout.String(), `"path": "dist/when"`, `"reproduced": false`, "!image")
}
