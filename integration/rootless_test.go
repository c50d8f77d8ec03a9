package integration

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// asUser returns a command that runs a script as an ordinary user, who exists only in the command's mount namespace.
// The script starts in the user's home folder, which has a copy of examples/site.
func asUser(t *testing.T, withSubordinateIDs bool, script string) *exec.Cmd {
	t.Helper()
	needEngine(t)
	needRoot(t)
	program(t, "newuidmap")
	const uid = 61234
	dir, err := os.MkdirTemp(fixtureDir, "user")
	must(t, err)
	home := filepath.Join(dir, "home")
	must(t, os.Chmod(dir, 0o755))
	must(t, os.Mkdir(home, 0o700))
	must(t, os.CopyFS(filepath.Join(home, "site"), os.DirFS("../examples/site")))
	ids := ""
	if withSubordinateIDs {
		ids = "tester:3000000:65536\n"
	}
	for name, content := range map[string]string{
		"passwd": fmt.Sprintf("root:x:0:0::/root:/bin/sh\ntester:x:%d:%d::%s:/bin/sh\n", uid, uid, home),
		"subuid": ids,
		"subgid": ids,
	} {
		must(t, os.MkdirAll(filepath.Join(dir, "etc"), 0o755))
		must(t, os.WriteFile(filepath.Join(dir, "etc", name), []byte(content), 0o644))
	}
	cmd := exec.Command(program(t, "unshare"), "--mount", "sh", "-ec", `
		chown -R "$1:$1" .
		mount -t overlay -o "lowerdir=$(realpath ../etc):/etc" etc /etc
		exec setpriv --reuid "$1" --regid "$1" --clear-groups sh -ec "trap 'ingot daemon stop' EXIT; $2"`, "sh",
		fmt.Sprint(uid), script)
	// Without INGOT_HOME, the XDG folders apply.
	cmd.Dir = home
	cmd.Env = append(baseEnv(t, home), "INGOT_HOME=", "SMALL_ROOT="+smallRoot(t))
	return cmd
}

// TestRootless runs pipelines as an ordinary user, with other users in steps, secrets, services, a build and a
// time-out.
func TestRootless(t *testing.T) {
	t.Parallel()
	run := startProcess(t, asUser(t, true, `
		ingot image import busybox:1.37 "$SMALL_ROOT"
		ingot -C site run -o out
		ingot -C site run
		stat -c 'delivered to %U' out/package/site.tar.gz
		ingot daemon status

		mkdir other; cd other
		cat > ingot.yml <<-'END'
		defaults: {image: "busybox:1.37"}
		jobs:
		  user:
		    user: app
		    caches: {state: /state}
		    secrets: [TOKEN, {name: TOKEN, file: /token}]
		    run: echo as $(id -un) $TOKEN $(cat /token); touch /state/x made; chmod 600 made
		    artifacts: made
		  served:
		    resources: {memory: 1G}
		    services: {db: {image: "busybox:1.37", command: httpd -f -p 80 -h /etc, ready: nc 127.0.0.1 80 </dev/null}}
		    run: wget -qO- http://db/group
		  image: {build: {}}
		  slow: {timeout: 1s, run: touch report; sleep 600, reports: {files: report}}
		END
		printf 'FROM busybox:1.37\nUSER app\nRUN touch /home/app/x || true\n' > Dockerfile
		TOKEN=rootless-secret ingot run --secret TOKEN -o ../out || echo "exit $?"
		ls ../out/user/made ../out/slow/report ../out/image/image.tar

		# Pruning leaves nothing that the user cannot delete.
		cd; ingot cache prune --all; ingot daemon stop; chmod -R u+rwX .local; rm -r .local/share/ingot`)).exits(0)
	for _, want := range []string{
		"3 passed", "3 cached", "delivered to tester", "rootless     true", "overlayfs", "as app *** ***",
		"timed out after 1s", "exit 1", "| nogroup:x:", "resources are not limited",
	} {
		if output := run.stdout.String() + run.stderr.String(); !strings.Contains(output, want) {
			t.Errorf("the output lacks %q:\n%s", want, output)
		}
	}
}

func TestRootlessWithoutSubordinateIDs(t *testing.T) {
	t.Parallel()
	startProcess(t, asUser(t, false, `ingot image import busybox:1.37 "$SMALL_ROOT"; ingot -C site run`)).
		exits(3).waitFor("/etc/subuid has no range for user tester").waitFor("fix: add ranges")
}
