package integration

import (
	"crypto/tls"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"syscall"
	"testing"
)

// portableJobs has jobs that record in their artifacts everything by which a step could tell hosts apart.
const portableJobs = `  make:
    caches: {scratch: /scratch}
    env: {GIVEN: "a 'b"}
    steps:
      - {inputs: lock, run: "echo LATER=$GIVEN >> $INGOT_ENV; echo count=2 >> $INGOT_OUTPUT"}
      - user: app
        run: |
          mkdir out; touch /scratch/x; cp -a src out/
          { id; umask; pwd; env | grep -v '^INGOT_' | sort; ls /proc/self/fd; } > out/seen
    artifacts: out
  image: {needs: make, build: {}}
  use:
    needs: make
    image: {job: image}
    network: none
    env: {COUNT: "${{ needs.make.outputs.count }}"}
    run: cat /seen > copy; echo $COUNT $(ls /sys/class/net 2>/dev/null | grep -c eth) >> copy
    artifacts: copy
`

// serviceJob has a job that needs a service.
const serviceJob = `  served:
    services: {web: {image: "small:1", command: [sh, -c, 'echo served > /index.html; exec httpd -f -p 80 -h /'], ready: "wget -qO- http://127.0.0.1/"}}
    run: wget -qO page http://web/
    artifacts: page
`

// writePortable writes a project with portableJobs and serviceJob.
func (e *testEnv) writePortable() {
	e.writePipeline(portableJobs + serviceJob)
	e.write("lock", "1")
	e.write("src/file", "source")
	e.write("Dockerfile", "FROM small:1\nCOPY out/seen /\nRUN echo built >> /seen\n")
}

func TestOnePipelineOnEveryKindOfHost(t *testing.T) {
	t.Parallel()
	here := newTestEnv(t)
	here.writePortable()
	local := decode[runDocument](t, here.mustRun("run", "--json"))
	for kind, start := range map[string]func(env *testEnv) (args []string){
		"ingot over TLS": func(env *testEnv) []string {
			host, client := env.makeCerts("127.0.0.1")
			address, _ := newTestEnv(env.t).serve("127.0.0.1:0", host)
			return []string{"--host", address, "--tls", client}
		},
		"stock over TLS": func(env *testEnv) []string {
			host, client := env.makeCerts("127.0.5.2")
			address := "tcp://" + freeAddress(env.t, "127.0.5.2")
			startStock(env.t, false, "--addr", address, "--tlscacert", host+"/ca.pem", "--tlscert", host+"/cert.pem",
				"--tlskey", host+"/key.pem")
			env.start("run", "--host", address, "--tls", client).
				exits(2).waitFor("lacks a bridge network, for services")
			return []string{"--host", address, "--tls", client, "use"}
		},
		"stock with a bridge": func(env *testEnv) []string {
			address, _ := startStock(env.t, true)
			return []string{"--host", address}
		},
		"SSH": func(env *testEnv) []string {
			newTestEnv(env.t).allowSSH(env)
			return []string{"--host", "ssh://root@builder"}
		},
		"a pod": func(env *testEnv) []string {
			// There is no cluster here, so this checks the call alone.
			const kubectl = `[ "$1 $2 $3 $4 $5" = "exec -i --namespace=ci builder-0 --" ] && ` +
				`shift 5 && INGOT_HOME=%s exec "$@"`
			env.addProgram("kubectl", fmt.Sprintf(kubectl, newTestEnv(env.t).home()))
			return []string{"--host", "kube-pod://builder-0?namespace=ci"}
		},
		"Docker": func(env *testEnv) []string {
			env.startDockerWithBuildKitImage()
			env.start("hosts", "--host", "docker://").exits(0).waitFor("starting moby/buildkit")
			env.runTool("docker", "stop", "--time", "1", "ingot-buildkit-v0.35.1")
			return []string{"--host", "docker://"}
		},
	} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			env := newTestEnv(t)
			env.writePortable()
			args := append([]string{"run", "--json"}, start(env)...)
			got := decode[runDocument](t, env.mustRun(args...))
			for i, job := range got.Jobs {
				want := local.Jobs[i]
				if job.Key != want.Key || !reflect.DeepEqual(job.Artifacts, want.Artifacts) || job.Host != args[3] {
					t.Errorf("the job is\n%+v, but here\n%+v", job, want)
				}
			}
			env.write("src/file", "edited")
			again := decode[runDocument](t, env.mustRun(args...)).Jobs[0]
			if again.Cached || !again.Steps[0].Cached {
				t.Errorf("after an edit, the job is %+v", again)
			}
			env.start("daemon", "status").exits(1)
		})
	}
}

func TestADaemonOnTCPTakesOnlyItsOwnClients(t *testing.T) {
	t.Parallel()
	host := newTestEnv(t)
	env := newTestEnv(t)
	host.start("daemon", "serve", "--listen", "127.0.0.1:0").exits(2).waitFor("never listens on TCP without mutual TLS")
	hostCerts, clientCerts := host.makeCerts("127.0.0.1")
	host.writeConfig("capabilities: gpu\nparallel: 1\nhost-loopback: true\n")
	address, _ := host.serve("127.0.0.1:0", hostCerts)

	_, strangers := env.makeCerts("127.0.0.1")
	must(t, os.WriteFile(strangers+"/ca.pem", []byte(contentOf(t, clientCerts+"/ca.pem")), 0o600))
	// Neither a client's certificate from another authority nor the host's own certificate lets a client in.
	for _, certs := range []string{strangers, hostCerts} {
		env.start("hosts", "--host", address, "--tls", certs).exits(1).waitFor(address + ": ")
	}
	env.start("hosts", "--host", address).exits(2).waitFor("TCP needs mutual TLS")
	bare, err := tls.Dial("tcp", strings.TrimPrefix(address, "tcp://"), &tls.Config{InsecureSkipVerify: true})
	if err == nil {
		_, err = bare.Read(make([]byte, 1))
	}
	if err == nil || !strings.Contains(err.Error(), "certificate required") {
		t.Errorf("a client without a certificate gets %v", err)
	}

	env.vars = append(env.vars, "INGOT_HOST="+address, "INGOT_TLS="+clientCerts)
	requireText(t, env.mustRun("hosts"), " up ", "ingot ", "gpu, linux", "free")
	env.writePipeline("  a: {privileged: true, run: 'true'}\n")
	env.start("run", "--allow-privileged").exits(2).waitFor("lacks the setting allow-privileged")

	// The host's one slot is shared by all runs.
	barrier := newBarrier(env)
	env.writePipeline("  a: {runs-on: gpu, run: " + barrier.command() + "}\n  b: {run: 'true'}\n")
	first := env.start("run", "a")
	barrier.awaitArrivals(t, 1)
	second := env.start("run", "b").waitFor("waiting for other runs")
	barrier.open()
	first.exits(0)
	second.exits(0)
}

func TestThreeHostsShareARunAndOneDies(t *testing.T) {
	t.Parallel()
	env := newTestEnv(t)
	center := newNetns(t)
	env.prefix = center.enter()
	config := "hosts:\n"
	daemons := map[string]*testEnv{}
	for i, name := range []string{"plain", "gpu1", "gpu2"} {
		host := newTestEnv(t)
		own := newNetns(t)
		ip := fmt.Sprintf("10.9.%d.2", i)
		center.ip("link add "+name+" type veth peer name eth0 netns "+own.pid,
			fmt.Sprintf("addr add 10.9.%d.1/24 dev %s", i, name), "link set "+name+" up")
		own.ip("addr add "+ip+"/24 dev eth0", "link set eth0 up")
		hostCerts, clientCerts := env.makeCerts(ip)
		host.prefix = own.enter()
		daemons[name] = host
		address, _ := host.serve(ip+":7443", hostCerts)
		config += fmt.Sprintf("  - {name: %s, address: %q, tls: %q, slots: 1, capabilities: %s}\n", name, address,
			clientCerts, []string{"internal", "gpu", "gpu"}[i])
	}
	env.writeConfig(config)
	env.writePipeline(`  fetch: {runs-on: internal, inputs: [], run: echo payload > in, artifacts: in}
  train: {needs: fetch, runs-on: [gpu, linux], inputs: size, matrix: {N: [1, 2]}, caches: {c: /c}, run: "sleep 1; cat in > out$N", artifacts: "out*"}
  report: {needs: train, runs-on: internal, inputs: [], run: cat out1 out2}
  trap: {manual: true, runs-on: gpu, caches: {c: /c}, run: touch /c/hang}
  long: {manual: true, reuse: true, needs: fetch, runs-on: gpu, caches: {c: /c}, run: "! [ -e /c/hang ] || { echo hanging; sleep 9999; }; cat in"}
  deploy: {manual: true, runs-on: gpu, run: echo deploying; sleep 9999}
  nowhere: {manual: true, runs-on: [gpu, internal], run: "true"}
`)
	hostsOf := func(args ...string) (names []string) {
		for _, job := range decode[runDocument](t, env.mustRun(append([]string{"run", "--json"}, args...)...)).Jobs {
			names = append(names, job.Host)
		}
		return names
	}
	env.write("size", "1")
	first := hostsOf("report")
	if got := slices.Sorted(slices.Values(first)); !slices.Equal(got, []string{"gpu1", "gpu2", "plain", "plain"}) ||
		first[0] != "plain" {
		t.Fatalf("the hosts are %v", first)
	}
	requireText(t, env.mustRun("logs", "report"), "payload\npayload\n")
	for i, instance := range []string{"train[1]", "train[2]"} {
		env.write("size", instance)
		if got := hostsOf(instance)[1]; got != first[1+i] {
			t.Errorf("%s ran on %s, and not where it is warm", instance, got)
		}
	}
	env.start("run", "nowhere").exits(2).waitFor("plain lacks gpu\n").waitFor("gpu1 lacks internal\n")

	env.mustRun("run", "trap", "--host", "gpu1")
	run := env.start("run", "long").waitFor("| hanging")
	must(t, syscall.Kill(daemons["gpu1"].daemonPID(), syscall.SIGKILL))
	run.exits(0).
		waitFor("the host gpu1 stopped during the run; moving to another").waitFor("| payload").waitFor(" on gpu2")

	// A host that goes silent is noticed too.
	env.writeConfig(config + "  - {address: local, capabilities: gpu}\nhost-timeout: 2s\n")
	run = env.start("run", "deploy", "--json", "--host", "gpu1,gpu2,local", "-j", "1").
		waitFor("going on without gpu1").waitFor("| deploying")
	center.ip("link set gpu2 down")
	job := run.exits(3).waitFor("is not run again").document().Jobs[0]
	if job.Status != "lost" ||
		strings.Count(run.stderr.String(), "| deploying") != 1 {
		t.Errorf("the job is %+v:\n%s", job, run.stderr.String())
	}
}

func TestAStockDaemonGivesWholeLogsAndKeepsNoSecret(t *testing.T) {
	t.Parallel()
	env := newTestEnv(t)
	address, _ := startStock(t, false, "--oci-worker-labels", "ingot.capabilities=fast")
	const value = "a-secret-on-a-stock-daemon"
	env.vars = append(env.vars, "INGOT_HOST="+address, "TOKEN="+value)
	env.mustRun("image", "import", "tools:1", toolsRoot(t))
	env.write("Makefile", "/out/app: main\n\tcp main /out/app\n")
	env.writePipeline(`  loud: {runs-on: fast, secrets: TOKEN, steps: ["echo $TOKEN > kept; echo T=$TOKEN >> $INGOT_ENV", "seq 1000000; echo $T; exit 3"]}
  make: {image: "tools:1", caches: {out: /out}, inputs: [main, Makefile], steps: [make -s, make, cat /out/app]}
`)
	env.start("run", "loud", "--secret", "TOKEN", "--progress", "quiet").exits(1).waitFor("exit code 3")
	log := env.mustRun("logs", "loud")
	if strings.Count(log, "\n") != 1000001 || !strings.HasSuffix(log, "\n1000000\n***\n") {
		t.Errorf("the log has %d bytes, and ends in %q", len(log), log[max(0, len(log)-100):])
	}
	eventually(t, func() error {
		path := fileWith(filepath.Dir(strings.TrimPrefix(address, "unix://")), value)
		if path != "" {
			return fmt.Errorf("%s holds the secret", path)
		}
		return nil
	})
	for _, edition := range []string{"one", "two", "three"} {
		env.write("main", edition+"\n")
		env.start("run", "make").exits(0).waitFor("is up to date").waitFor("| " + edition)
	}
	env.start("shell", "make").exits(2).waitFor("lacks ingot's daemon, for a shell")
	requireText(t, env.mustRun("hosts"), "BuildKit v", "fast")
}
