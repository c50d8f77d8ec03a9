package integration

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"
)

func TestANewDaemonTakesNoFilesOfAStepForACache(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	elsewhere := filepath.Join(t.TempDir(), "file")
	must(t, os.WriteFile(elsewhere, nil, 0o644))
	s.pipeline("  alike: {run: mkdir /meta && touch /meta/writing.x /owner && ln -s " +
		filepath.Dir(elsewhere) + " /data}\n")
	s.ok("run")
	s.ok("daemon", "stop")
	s.ok("run", "--no-cache")
	if _, err := os.Stat(elsewhere); err != nil {
		t.Errorf("a file of the machine is gone: %v", err)
	}
}

func TestACacheKeepsNoSecretOfAStepThatDiedWithItsDaemon(t *testing.T) {
	t.Parallel()
	const token = "the-token-in-the-cache"
	s := newSite(t)
	s.env = append(s.env, "TOKEN="+token)
	s.pipeline("  login: {secrets: TOKEN, caches: {home: /c}, run: echo $TOKEN > /c/token; echo started; sleep 9999}\n")
	run := s.start("run", "--secret", "TOKEN").says("| started")
	must(t, syscall.Kill(s.daemonPID(), syscall.SIGKILL))
	run.wait()
	if path := fileWith(s.home(), token); path != "" {
		t.Errorf("%s holds the secret", path)
	}
}
