package integration

import (
	"strings"
	"testing"
)

// onSmallDisk runs a shell script that must pass, with a disk of the given size at the folder. The disk exists only
// in the script's own mount namespace. In the script, `fails COMMAND` runs a command that should fail, and prints
// its error message.
func (e *testEnv) onSmallDisk(folder, size, script string) *process {
	e.t.Helper()
	needRoot(e.t)
	cmd := e.command()
	cmd.Path = program(e.t, "unshare")
	cmd.Args = []string{"unshare", "--mount", "sh", "-ec", `
		mkdir -p "` + folder + `"
		mount -t tmpfs -o size=` + size + ` small "` + folder + `"
		trap 'ingot daemon stop >&2' EXIT
		fails() { ! "$@" 2>../stderr; cat ../stderr >&2; grep '^ingot: ' ../stderr; }
		` + script, smallRoot(e.t)}
	return startProcess(e.t, cmd).exits(0)
}

func TestAFullDiskElsewhereIsNamedAndKeepsTheEarlierFiles(t *testing.T) {
	t.Parallel()
	env := newTestEnv(t)
	env.writePipeline("  app: {run: cp size a; head -c $(cat size) /dev/zero > b; cp size c, artifacts: [a, b, c]}\n")
	env.write("size", "1000\n")
	env.mustRun("key", "generate", "../ci")
	run := env.onSmallDisk("../small", "1m", `
		signed="--sign-key ../ci.key --evidence ../small/evidence"
		ingot run -o ../small/out --trace ../small/trace $signed >&2
		cp -a ../small ../before
		echo 2000000 > size
		fails ingot run -o ../small/out
		diff -r ../before ../small

		cat /dev/zero > ../small/filler 2>/dev/null || true
		fails ingot run --trace ../small/trace
		fails ingot run $signed
		fails ingot key generate ../small/key
		fails ingot daemon certs ../small/certs builder
		fails sh -c 'ingot plan > ../small/filler2'
		rm -rf ../small/filler*
		rmdir ../small/certs 2>/dev/null || true
		diff -r ../before ../small`)
	messages := strings.Split(strings.TrimSpace(run.stdout.String()), "\n")
	for i, place := range []string{
		"small/out", "small/trace", "small/evidence", "small/key", "small/certs", "standard output",
	} {
		if i >= len(messages) || !strings.Contains(messages[i], place) || strings.Contains(messages[i], env.home()) {
			t.Fatalf("message %d does not blame %s:\n%s", i, place, run.stdout.String())
		}
	}
}

func TestTheLockOnAFullDiskStaysWhole(t *testing.T) {
	t.Parallel()
	env := newTestEnv(t)
	registry, stop := startRegistry(t, t.TempDir(), false)
	t.Cleanup(stop)
	registry.push(t, "base:1")
	registry.push(t, "base:2", "VERSION=2")
	run := env.onSmallDisk("../small", "1m", `
		echo 'jobs: {j: {image: "`+registry.host+`/base:1", run: "true"}}' > ../small/ingot.yml
		ingot -C ../small lock >&2
		cp ../small/ingot.lock ../before
		sed -i s/base:1/base:2/ ../small/ingot.yml
		cat /dev/zero > ../small/filler 2>/dev/null || true
		fails ingot -C ../small lock
		cmp ../before ../small/ingot.lock
		ls -A ../small | xargs`)
	stdout := run.stdout.String()
	if !strings.HasSuffix(stdout, "small/ingot.lock is full\nfiller ingot.lock ingot.yml\n") {
		t.Errorf("the message and the files are:\n%s", stdout)
	}
}

func TestALogThatFillsTheDiskGivesItBack(t *testing.T) {
	t.Parallel()
	env := newTestEnv(t)
	env.writePipeline(`  log: {run: echo first; yes}
  small: {reuse: false, run: head -c 20000000 /dev/zero > needs-room}
`)
	run := env.onSmallDisk("$INGOT_HOME", "80m", `
		ingot image import small:1 "$0" >&2
		fails ingot run log --progress quiet
		ingot logs log | grep -v '^y*$' | cut -c1-24
		ingot run small >&2`)
	want := "ingot: the disk that holds " + env.home() + " is full\nfirst\ningot: the disk was full\n"
	if got := run.stdout.String(); got != want {
		t.Errorf("the message and the log are:\n%s\nwant:\n%s", got, want)
	}
}
