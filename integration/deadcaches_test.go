package integration

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"
)

func TestANewDaemonTakesNoFilesOfAStepForACache(t *testing.T) {
	t.Parallel()
	env := newTestEnv(t)
	elsewhere := filepath.Join(t.TempDir(), "file")
	must(t, os.WriteFile(elsewhere, nil, 0o644))
	env.writePipeline("  alike: {run: mkdir /meta && touch /meta/writing.x /owner && ln -s " +
		filepath.Dir(elsewhere) + " /data}\n")
	env.mustRun("run")
	env.mustRun("daemon", "stop")
	env.mustRun("run", "--no-cache")
	if _, err := os.Stat(elsewhere); err != nil {
		t.Errorf("a file of the machine is gone: %v", err)
	}
}

func TestACacheKeepsNoSecretOfAStepThatDiedWithItsDaemon(t *testing.T) {
	t.Parallel()
	const token = "the-token-in-the-cache"
	env := newTestEnv(t)
	env.vars = append(env.vars, "TOKEN="+token)
	env.writePipeline("  login: {secrets: TOKEN, caches: {home: /c}, run: echo $TOKEN > /c/token; " +
		"echo started; sleep 9999}\n")
	run := env.start("run", "--secret", "TOKEN").waitFor("| started")
	must(t, syscall.Kill(env.daemonPID(), syscall.SIGKILL))
	run.wait()
	if path := fileWith(env.home(), token); path != "" {
		t.Errorf("%s holds the secret", path)
	}
}
