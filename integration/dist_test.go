package integration

import (
	"path/filepath"
	"strings"
	"testing"
)

// TestDistIsReproducible builds the release again at another path, with another umask and time zone, and compares
// the checksums.
func TestDistIsReproducible(t *testing.T) {
	example := newDistUser(t)
	example.shareGoCaches()
	sums := contentOf(t, "../dist/SHA256SUMS")
	var platforms []string
	for line := range strings.Lines(sums) {
		parts := strings.Split(strings.TrimSpace(line), "_")
		if !strings.HasSuffix(parts[3], ".deb") &&
			!strings.HasSuffix(parts[3], ".rpm") {
			platforms = append(platforms, parts[2]+"/"+strings.Split(parts[3], ".")[0])
		}
	}
	again := example.sh(`
		umask 077; mkdir -p ../elsewhere/bin; cd ../elsewhere
		git -C "$1" ls-files --cached --others --exclude-standard | tar -C "$1" -c -T - | tar -x --touch --no-same-permissions
		cp "$1"/bin/nfpm-* bin
		SOURCE_DATE_EPOCH=$(git -C "$1" log -1 --format=%ct) TZ=Asia/Kathmandu make dist VERSION="$2" PLATFORMS="$3" >&2
		cd "$1/dist"; sha256sum --check --quiet SHA256SUMS
		cat ~/elsewhere/dist/SHA256SUMS`, absolute(t, ".."), *distVersion, strings.Join(platforms, " "))
	if again != strings.TrimSpace(sums) {
		t.Errorf("at another path, with another umask and time zone, the release is\n%s\nand not\n%s", again, sums)
	}
}

// checkInstalled requires firstRun to pass with the ingot in a folder.
func (e *exampleProject) checkInstalled(dir, version string) {
	e.t.Helper()
	e.t.Cleanup(func() { e.runTool(filepath.Join(dir, "ingot"), "daemon", "stop") })
	e.checkFirstRun(e.sh(`PATH=$1:$PATH; `+firstRun, dir), version, "ran")
}

// TestDistArchive unpacks the release's archive, checks its manual page and notices, and runs a pipeline with it.
func TestDistArchive(t *testing.T) {
	example := newDistUser(t)
	example.sh(`tar -C .. -xf "$1.tar.gz"; mandoc -T lint -W error ../*/ingot.1; `+
		`grep -q "^==== github.com/moby/buildkit " ../*/NOTICES`, absolute(t, "../dist/"+distFile("")))
	example.checkInstalled(filepath.Join(example.dir, distFile("")), *distVersion)
}

// TestDistGoInstall installs the last commit from a clone. Other modules come from this machine's cache.
func TestDistGoInstall(t *testing.T) {
	example := newDistUser(t)
	example.shareGoCaches()
	version := example.sh(`
		git clone --quiet "$1" ../clone
		git config --global "url.file://$HOME/clone.insteadOf" https://github.com/ingot-ci/ingot
		GIT_ALLOW_PROTOCOL=file GOPRIVATE=github.com/ingot-ci GOPROXY="file://$GOMODCACHE/cache/download" GOSUMDB=off GOMODCACHE=~/modules \
			go install -modcacherw "github.com/ingot-ci/ingot/cmd/ingot@$(git -C ../clone rev-parse HEAD)"
		../clone/scripts/version`, absolute(t, ".."))
	example.checkInstalled(filepath.Join(example.dir, "go", "bin"), version)
}

// TestDistImage runs a pipeline in Ingot's container image: as root, as an ordinary user, and as a build host.
func TestDistImage(t *testing.T) {
	example := newDistUser(t)
	example.loadImage("ingot")
	example.sh(`chown -R 1234 .`)
	run := func(flags string) string {
		return example.sh(`ingot() { docker run --rm --privileged -v "$PWD:/src" -v ~/busybox:/busybox ` +
			flags + ` ingot "$@"; }; ` + firstRun)
	}
	example.checkFirstRun(run("-v root:/var/lib/ingot"), *distVersion, "ran")
	example.checkFirstRun(run("-v root:/var/lib/ingot"), *distVersion, "cached")
	example.checkFirstRun(run("-v rootless:/var/lib/ingot --user ingot"), *distVersion, "ran")

	// As under Kubernetes with cgroup v2, the container sees more of the cgroup tree than its own part.
	const startHost = `docker run --detach --name host --privileged --cgroupns private ` +
		`-v "$PWD:/src" -v ~/busybox:/busybox --entrypoint sh ingot -ec "$1"`
	const serveInPod = mountUnified +
		`mkdir /sys/fs/cgroup/pod; echo 1 >/sys/fs/cgroup/pod/cgroup.procs; exec ingot-entrypoint daemon serve`
	example.sh(startHost, serveInPod)
	example.retry(`docker exec host ingot daemon status`)
	example.checkFirstRun(example.sh(`docker exec host sh -ec "$1"`, firstRun), *distVersion, "ran")
	// The entry point has made the container's own part the root of the tree.
	cgroups := example.sh(`docker exec host sh -c 'cat /proc/1/cgroup; find /sys/fs/cgroup -type d'; docker stop host`)
	example.contains(cgroups, "0::/init\n", "/sys/fs/cgroup/ingot-")
	example.contains(example.sh(`docker inspect --format 'exit {{.State.ExitCode}}' host`), "exit 0")
}

// mountUnified gives a container cgroup v2, also on a machine with v1.
const mountUnified = "umount -R /sys/fs/cgroup; mount -t cgroup2 cgroup2 /sys/fs/cgroup\n"

// bootScript starts systemd in a container, and keeps it from changing the machine's settings. It mounts a second
// /proc, as a daemon without root needs one that is whole.
const bootScript = mountUnified + `
mount -t proc proc /mnt; mount --bind -o ro /proc/sys /proc/sys
exec /usr/lib/systemd/systemd --unit=multi-user.target`

// TestDistPackages installs, upgrades and removes the .deb and the .rpm in a container with systemd, and runs a
// pipeline at each stage.
func TestDistPackages(t *testing.T) {
	machine := newDistUser(t)
	machine.loadImage("debian")
	for extension, manager := range map[string]struct{ install, upgrade, remove string }{
		".deb": {`apt-get install -y --no-install-recommends "$0"`, `dpkg --install "$0"`, `dpkg --purge ingot`},
		// In this image rpm knows of no other package, so dpkg installs the dependencies.
		".rpm": {
			`dpkg --install /var/cache/apt/archives/*.deb; rpm --install --nodeps "$0"`,
			`rpm --upgrade --nodeps --force "$0"`, `rpm --erase ingot`,
		},
	} {
		t.Run(extension[1:], func(t *testing.T) {
			example := &exampleProject{testEnv: &testEnv{t: t, project: machine.project, vars: machine.vars}}
			t.Cleanup(func() { example.sh(`docker rm --force --volumes debian`) })
			example.sh(`docker run --detach --name debian --privileged --cgroupns private --tmpfs /run -v /var/lib/ingot-agent -v /home \
				-v "$1:/dist:ro" -v "$HOME:/given:ro" debian:systemd sh -ec "$2"`, absolute(t, "../dist"), bootScript)
			const inside = `docker exec debian sh -ec "$1" "$2"`
			file := "/dist/" + distFile(extension)
			root := func(script string) string {
				t.Helper()
				return example.sh(inside, script, file)
			}
			soon := func(script string) {
				t.Helper()
				example.retry(inside, script, file)
			}
			t.Cleanup(func() {
				if t.Failed() {
					t.Log(root(`tail -n 40 /var/lib/ingot-agent/agents/*/agent.log ` +
						`/var/lib/ingot-agent/daemon/daemon.log; systemctl status 'ingot-*' || true`))
				}
			})
			const states = `for state in is-enabled is-active; ` +
				`do systemctl $state ingot-server ingot-agent || true; done | xargs`

			soon(`systemctl is-active multi-user.target`)
			root(`useradd --create-home newcomer; cp -a /given/project /given/busybox ~newcomer; ` +
				`chown -R newcomer: ~newcomer; ` + manager.install)
			example.contains(root(states), "disabled disabled inactive inactive")
			example.contains(root(`cat /etc/subuid`), "newcomer:100000:65536\ningot-agent:165536:65536")
			example.contains(root(`bash -c '. /usr/share/bash-completion/completions/ingot; `+
				`complete -p ingot'; zcat /usr/share/man/man1/ingot.1.gz`), "-F", ".TH INGOT")
			user := func(env string) string {
				return root(env + ` su newcomer -c 'set -e; cd ~/project; ` + firstRun + `'`)
			}
			example.checkFirstRun(user(""), *distVersion, "ran")

			const server = `INGOT_SERVER=http://127.0.0.1:7420 INGOT_TOKEN=$(cat /var/lib/ingot-server/admin-token)`
			root(`systemctl enable --now ingot-server`)
			soon(server + ` ingot admin pool list`)
			root(`echo "INGOT_TOKEN=$(` + server +
				` ingot admin token create --pool default)" >>/etc/ingot/agent.env; systemctl enable --now ingot-agent`)
			example.checkFirstRun(user(server), *distVersion, "ran")

			pids := root(`systemctl show --value --property MainPID ingot-server ingot-agent | xargs`)
			root(manager.upgrade + `; grep -q ^INGOT_TOKEN= /etc/ingot/agent.env`)
			soon(`for pid in ` + pids +
				`; do [ ! -e /proc/$pid ]; done; systemctl is-active ingot-server; systemctl is-active ingot-agent`)
			example.contains(root(states), "enabled enabled active active")
			example.checkFirstRun(user(server), *distVersion, "cached")

			root(manager.remove + `; [ ! -e /usr/bin/ingot ]; ls /var/lib/ingot-server/server/secrets.key ` +
				`/var/lib/ingot-agent/agents/*/identity.json`)
			example.contains(root(states+`; find /etc/systemd -name 'ingot*'; echo end`), "inactive inactive\nend")
		})
	}
}
