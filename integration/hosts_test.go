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

// portable records in its artifacts what a step could tell hosts apart by.
const portable = `  make:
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

const served = `  served:
    services: {web: {image: "small:1", command: [sh, -c, 'echo served > /index.html; exec httpd -f -p 80 -h /'], ready: "wget -qO- http://127.0.0.1/"}}
    run: wget -qO page http://web/
    artifacts: page
`

func (s *site) writePortable() {
	s.pipeline(portable + served)
	s.write("lock", "1")
	s.write("src/file", "source")
	s.write("Dockerfile", "FROM small:1\nCOPY out/seen /\nRUN echo built >> /seen\n")
}

func TestOnePipelineOnEveryKindOfHost(t *testing.T) {
	t.Parallel()
	here := newSite(t)
	here.writePortable()
	want := decode[runDocument](t, here.ok("run", "--json"))
	for kind, start := range map[string]func(s *site) (args []string){
		"ingot over TLS": func(s *site) []string {
			host, client := s.makeCerts("127.0.0.1")
			address, _ := newSite(s.t).serve("127.0.0.1:0", host)
			return []string{"--host", address, "--tls", client}
		},
		"stock over TLS": func(s *site) []string {
			host, client := s.makeCerts("127.0.5.2")
			address := "tcp://" + freeAddress(s.t, "127.0.5.2")
			startStock(s.t, false, "--addr", address, "--tlscacert", host+"/ca.pem", "--tlscert", host+"/cert.pem",
				"--tlskey", host+"/key.pem")
			s.start("run", "--host", address, "--tls", client).exits(2).says("lacks a bridge network, for services")
			return []string{"--host", address, "--tls", client, "use"}
		},
		"stock with a bridge": func(s *site) []string {
			address, _ := startStock(s.t, true)
			return []string{"--host", address}
		},
		"SSH": func(s *site) []string {
			newSite(s.t).allowSSH(s)
			return []string{"--host", "ssh://root@builder"}
		},
		"a pod": func(s *site) []string {
			// There is no cluster here, so this checks the call alone.
			s.addProgram("kubectl", fmt.Sprintf(`[ "$1 $2 $3 $4 $5" = "exec -i --namespace=ci builder-0 --" ] && shift 5 && INGOT_HOME=%s exec "$@"`, newSite(s.t).home()))
			return []string{"--host", "kube-pod://builder-0?namespace=ci"}
		},
		"Docker": func(s *site) []string {
			s.startDockerWithBuildKitImage()
			s.start("hosts", "--host", "docker://").exits(0).says("starting moby/buildkit")
			s.runTool("docker", "stop", "--time", "1", "ingot-buildkit-v0.35.1")
			return []string{"--host", "docker://"}
		},
	} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			s := newSite(t)
			s.writePortable()
			args := append([]string{"run", "--json"}, start(s)...)
			got := decode[runDocument](t, s.ok(args...))
			for i, job := range got.Jobs {
				if want := want.Jobs[i]; job.Key != want.Key ||
					!reflect.DeepEqual(job.Artifacts, want.Artifacts) || job.Host != args[3] {
					t.Errorf("the job is\n%+v, but here\n%+v", job, want)
				}
			}
			s.write("src/file", "edited")
			if again := decode[runDocument](t, s.ok(args...)).Jobs[0]; again.Cached || !again.Steps[0].Cached {
				t.Errorf("after an edit, the job is %+v", again)
			}
			s.start("daemon", "status").exits(1)
		})
	}
}

func absolute(t testing.TB, path string) string {
	path, err := filepath.Abs(path)
	must(t, err)
	return path
}

func TestADaemonOnTCPTakesOnlyItsOwnClients(t *testing.T) {
	t.Parallel()
	host := newSite(t)
	s := newSite(t)
	host.start("daemon", "serve", "--listen", "127.0.0.1:0").exits(2).says("never listens on TCP without mutual TLS")
	hostCerts, clientCerts := host.makeCerts("127.0.0.1")
	host.configure("capabilities: gpu\nparallel: 1\nhost-loopback: true\n")
	address, _ := host.serve("127.0.0.1:0", hostCerts)

	_, strangers := s.makeCerts("127.0.0.1")
	must(t, os.WriteFile(strangers+"/ca.pem", []byte(contentOf(t, clientCerts+"/ca.pem")), 0o600))
	// A host's certificate is no client's.
	for _, certs := range []string{strangers, hostCerts} {
		s.start("hosts", "--host", address, "--tls", certs).exits(1).says(address + ": ")
	}
	s.start("hosts", "--host", address).exits(2).says("TCP needs mutual TLS")
	bare, err := tls.Dial("tcp", strings.TrimPrefix(address, "tcp://"), &tls.Config{InsecureSkipVerify: true})
	if err == nil {
		_, err = bare.Read(make([]byte, 1))
	}
	if err == nil || !strings.Contains(err.Error(), "certificate required") {
		t.Errorf("a client without a certificate gets %v", err)
	}

	s.env = append(s.env, "INGOT_HOST="+address, "INGOT_TLS="+clientCerts)
	requireText(t, s.ok("hosts"), " up ", "ingot ", "gpu, linux", "free")
	s.pipeline("  a: {privileged: true, run: 'true'}\n")
	s.start("run", "--allow-privileged").exits(2).says("lacks the setting allow-privileged")

	// Its one slot holds for all runs together.
	g := newGate(s)
	s.pipeline("  a: {runs-on: gpu, run: " + g.command() + "}\n  b: {run: 'true'}\n")
	first := s.start("run", "a")
	g.awaitArrivals(t, 1)
	second := s.start("run", "b").says("waiting for other runs")
	g.open()
	first.exits(0)
	second.exits(0)
}

func TestThreeHostsShareARunAndOneDies(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	center := newNetns(t)
	s.prefix = center.enter()
	config := "hosts:\n"
	daemons := map[string]*site{}
	for i, name := range []string{"plain", "gpu1", "gpu2"} {
		host := newSite(t)
		own := newNetns(t)
		ip := fmt.Sprintf("10.9.%d.2", i)
		center.ip("link add "+name+" type veth peer name eth0 netns "+own.pid,
			fmt.Sprintf("addr add 10.9.%d.1/24 dev %s", i, name), "link set "+name+" up")
		own.ip("addr add "+ip+"/24 dev eth0", "link set eth0 up")
		hostCerts, clientCerts := s.makeCerts(ip)
		host.prefix = own.enter()
		daemons[name] = host
		address, _ := host.serve(ip+":7443", hostCerts)
		config += fmt.Sprintf("  - {name: %s, address: %q, tls: %q, slots: 1, capabilities: %s}\n", name, address,
			clientCerts, []string{"internal", "gpu", "gpu"}[i])
	}
	s.configure(config)
	s.pipeline(`  fetch: {runs-on: internal, inputs: [], run: echo payload > in, artifacts: in}
  train: {needs: fetch, runs-on: [gpu, linux], inputs: size, matrix: {N: [1, 2]}, caches: {c: /c}, run: "sleep 1; cat in > out$N", artifacts: "out*"}
  report: {needs: train, runs-on: internal, inputs: [], run: cat out1 out2}
  trap: {manual: true, runs-on: gpu, caches: {c: /c}, run: touch /c/hang}
  long: {manual: true, reuse: true, needs: fetch, runs-on: gpu, caches: {c: /c}, run: "! [ -e /c/hang ] || { echo hanging; sleep 9999; }; cat in"}
  deploy: {manual: true, runs-on: gpu, run: echo deploying; sleep 9999}
  nowhere: {manual: true, runs-on: [gpu, internal], run: "true"}
`)
	hostsOf := func(args ...string) (names []string) {
		for _, job := range decode[runDocument](t, s.ok(append([]string{"run", "--json"}, args...)...)).Jobs {
			names = append(names, job.Host)
		}
		return names
	}
	s.write("size", "1")
	first := hostsOf("report")
	if got := slices.Sorted(slices.Values(first)); !slices.Equal(got, []string{"gpu1", "gpu2", "plain", "plain"}) ||
		first[0] != "plain" {
		t.Fatalf("the hosts are %v", first)
	}
	requireText(t, s.ok("logs", "report"), "payload\npayload\n")
	for i, instance := range []string{"train[1]", "train[2]"} {
		s.write("size", instance)
		if got := hostsOf(instance)[1]; got != first[1+i] {
			t.Errorf("%s ran on %s, and not where it is warm", instance, got)
		}
	}
	s.start("run", "nowhere").exits(2).says("plain lacks gpu\n").says("gpu1 lacks internal\n")

	s.ok("run", "trap", "--host", "gpu1")
	run := s.start("run", "long").says("| hanging")
	must(t, syscall.Kill(daemons["gpu1"].daemonPID(), syscall.SIGKILL))
	run.exits(0).says("the host gpu1 stopped during the run; moving to another").says("| payload").says(" on gpu2")

	// A host that goes silent is noticed too.
	s.configure(config + "  - {address: local, capabilities: gpu}\nhost-timeout: 2s\n")
	run = s.start("run", "deploy", "--json", "--host", "gpu1,gpu2,local", "-j", "1").
		says("going on without gpu1").says("| deploying")
	center.ip("link set gpu2 down")
	if job := run.exits(3).says("is not run again").document().Jobs[0]; job.Status != "lost" ||
		strings.Count(run.stderr.String(), "| deploying") != 1 {
		t.Errorf("the job is %+v:\n%s", job, run.stderr.String())
	}
}

func TestAStockDaemonGivesWholeLogsAndKeepsNoSecret(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	address, _ := startStock(t, false, "--oci-worker-labels", "ingot.capabilities=fast")
	const value = "a-secret-on-a-stock-daemon"
	s.env = append(s.env, "INGOT_HOST="+address, "TOKEN="+value)
	s.ok("image", "import", "tools:1", toolsRoot(t))
	s.write("Makefile", "/out/app: main\n\tcp main /out/app\n")
	s.pipeline(`  loud: {runs-on: fast, secrets: TOKEN, steps: ["echo $TOKEN > kept; echo T=$TOKEN >> $INGOT_ENV", "seq 1000000; echo $T; exit 3"]}
  make: {image: "tools:1", caches: {out: /out}, inputs: [main, Makefile], steps: [make -s, make, cat /out/app]}
`)
	s.start("run", "loud", "--secret", "TOKEN", "--progress", "quiet").exits(1).says("exit code 3")
	if log := s.ok("logs", "loud"); strings.Count(log, "\n") != 1000001 || !strings.HasSuffix(log, "\n1000000\n***\n") {
		t.Errorf("the log has %d bytes, and ends in %q", len(log), log[max(0, len(log)-100):])
	}
	eventually(t, func() error {
		if path := fileWith(filepath.Dir(strings.TrimPrefix(address, "unix://")), value); path != "" {
			return fmt.Errorf("%s holds the secret", path)
		}
		return nil
	})
	for _, edition := range []string{"one", "two", "three"} {
		s.write("main", edition+"\n")
		s.start("run", "make").exits(0).says("is up to date").says("| " + edition)
	}
	s.start("shell", "make").exits(2).says("lacks ingot's daemon, for a shell")
	requireText(t, s.ok("hosts"), "BuildKit v", "fast")
}
