package integration

import (
	"fmt"
	"strings"
	"syscall"
	"testing"
)

const leftSecret = "a-secret-that-a-step-has-written"

// startWritingSecrets returns once an ended step, a running step and a running build have each written a secret.
func startWritingSecrets(env *testEnv) *process {
	env.t.Helper()
	env.write("Dockerfile", "FROM small:1\nCOPY made /\n"+
		"RUN --mount=type=secret,id=TOKEN cp /run/secrets/TOKEN /kept; echo build has $((1+1)); sleep 9999\n")
	env.writePipeline(`  steps:
    secrets: [TOKEN, {name: TOKEN, file: /token}]
    steps: [echo $TOKEN > /root/.netrc, cp /token copy; echo step has $((1+1)); sleep 9999]
  image: {secrets: TOKEN, before: echo $TOKEN > made, build: {}}
`)
	cmd := env.command("run", "-j", "2", "--secret", "TOKEN")
	cmd.Env = append(cmd.Environ(), "TOKEN="+leftSecret)
	run := startProcess(env.t, cmd).waitFor("step has 2").waitFor("build has 2")
	if fileWith(env.home(), leftSecret) == "" {
		env.t.Fatal("no file holds the secret, so the test would prove nothing")
	}
	return run
}

// checkNoSecret returns an error if a file of the home holds leftSecret.
func (e *testEnv) checkNoSecret() error {
	if path := fileWith(e.home(), leftSecret); path != "" {
		return fmt.Errorf("%s holds the secret", path)
	}
	return nil
}

func TestARunDeletesTheSecretsThatItsDeadDaemonHasLeft(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]func(*testEnv){
		"killed":  func(env *testEnv) { must(env.t, syscall.Kill(env.daemonPID(), syscall.SIGKILL)) },
		"stopped": func(env *testEnv) { env.mustRun("daemon", "stop") },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			env := newTestEnv(t)
			run := startWritingSecrets(env)
			end(env)
			if stderr := run.exits(3).stderr.String(); strings.Contains(stderr, "stay on disk") {
				t.Error(stderr)
			}
			must(t, env.checkNoSecret())
			env.start("daemon", "status").exits(1)
		})
	}
}

func TestADaemonThatStartsDeletesTheSecretsOfADeadOne(t *testing.T) {
	t.Parallel()
	env := newTestEnv(t)
	run := startWritingSecrets(env)
	daemon := env.daemonPID()
	// The daemon is stopped first, so that neither it nor the command sees the other's end.
	must(t, syscall.Kill(daemon, syscall.SIGSTOP))
	must(t, run.cmd.Process.Kill())
	run.wait()
	must(t, syscall.Kill(daemon, syscall.SIGKILL))

	env.start("daemon", "serve").waitFor("listening on")
	eventually(t, env.checkNoSecret)
}
