package integration

import (
	"fmt"
	"strings"
	"syscall"
	"testing"
)

const leftSecret = "a-secret-that-a-step-has-written"

// startWritingSecrets returns once an ended step, a running step and a running build have each written a secret.
func startWritingSecrets(s *site) *running {
	s.t.Helper()
	s.write("Dockerfile", "FROM small:1\nCOPY made /\n"+
		"RUN --mount=type=secret,id=TOKEN cp /run/secrets/TOKEN /kept; echo build has $((1+1)); sleep 9999\n")
	s.pipeline(`  steps:
    secrets: [TOKEN, {name: TOKEN, file: /token}]
    steps: [echo $TOKEN > /root/.netrc, cp /token copy; echo step has $((1+1)); sleep 9999]
  image: {secrets: TOKEN, before: echo $TOKEN > made, build: {}}
`)
	cmd := s.command("run", "-j", "2", "--secret", "TOKEN")
	cmd.Env = append(cmd.Environ(), "TOKEN="+leftSecret)
	run := launch(s.t, cmd).says("step has 2").says("build has 2")
	if fileWith(s.home(), leftSecret) == "" {
		s.t.Fatal("no file holds the secret, so the test would prove nothing")
	}
	return run
}

func (s *site) holdsNoSecret() error {
	if path := fileWith(s.home(), leftSecret); path != "" {
		return fmt.Errorf("%s holds the secret", path)
	}
	return nil
}

func TestARunDeletesTheSecretsThatItsDeadDaemonHasLeft(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]func(*site){
		"killed":  func(s *site) { must(s.t, syscall.Kill(s.daemonPID(), syscall.SIGKILL)) },
		"stopped": func(s *site) { s.ok("daemon", "stop") },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t)
			run := startWritingSecrets(s)
			end(s)
			if said := run.exits(3).stderr.String(); strings.Contains(said, "stay on disk") {
				t.Error(said)
			}
			must(t, s.holdsNoSecret())
			s.start("daemon", "status").exits(1)
		})
	}
}

func TestADaemonThatStartsDeletesTheSecretsOfADeadOne(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	run := startWritingSecrets(s)
	daemon := s.daemonPID()
	// Neither of the two gets to see the other's end.
	must(t, syscall.Kill(daemon, syscall.SIGSTOP))
	must(t, run.cmd.Process.Kill())
	run.wait()
	must(t, syscall.Kill(daemon, syscall.SIGKILL))

	s.start("daemon", "serve").says("listening on")
	eventually(t, s.holdsNoSecret)
}
