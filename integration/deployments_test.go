package integration

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// startCompose brings examples/compose up, with stand-ins for PostgreSQL and the registry.
func (e *exampleProject) startCompose() {
	e.t.Helper()
	e.loadImage("ingot")
	e.vars = append(e.vars, "COMPOSE_FILE="+absolute(e.t, "../examples/compose/compose.yml"),
		"POSTGRES_PASSWORD=p@ss/word")
	e.t.Cleanup(func() {
		if e.t.Failed() {
			e.t.Log(e.sh(`docker-compose logs --tail 30`))
		}
	})
	e.sh(`
		tar -C "$1" -c . | docker import --change 'ENV PGDATA=/var/lib/postgresql/data' --change 'ENTRYPOINT ["docker-entrypoint.sh", "postgres"]' - postgres:17
		"$2" ../registry docker-registry
		echo '{version: 0.1, storage: {filesystem: {rootdirectory: /var/lib/registry}}, http: {addr: ":5000"}}' >../registry/config.yml
		tar -C ../registry -c . | docker import --change 'ENTRYPOINT ["docker-registry", "serve", "/config.yml"]' - registry:3
		# In the network namespace of this dockerd, loopback is still down.
		docker run --rm --network host --cap-add NET_ADMIN --entrypoint ip registry:3 link set lo up
		docker-compose up --detach
		docker-compose cp server:/var/lib/ingot/tls/server/ca.pem ..
		docker-compose exec -T server ingot admin token create --project site --name dev >../token`,
		standInRoot("postgres")(e.t), absolute(e.t, "../scripts/rootfs"))
}

// runOnCompose makes a developer's first run, through the port that the server publishes. All jobs must have the
// outcome label want.
func (e *exampleProject) runOnCompose(want string) (agents []string) {
	e.t.Helper()
	return e.checkFirstRun(e.sh(`docker run --rm --network host -v "$HOME:/home/dev" -w /home/dev/project --entrypoint sh \
		-e INGOT_SERVER=https://localhost:7420 -e INGOT_CA=/home/dev/ca.pem -e INGOT_TOKEN="$(cat ../token)" ingot -ec "$1"`, firstRun), *distVersion, want)
}

// TestDistDeployments runs examples/compose, and then examples/kubernetes with the server of the first.
func TestDistDeployments(t *testing.T) {
	example := newDistUser(t)
	example.startCompose()
	example.checkCompose()
	example.checkKubernetes()
}

// checkCompose checks that the deployment runs jobs, and keeps its state when its containers are replaced.
func (e *exampleProject) checkCompose() {
	t := e.t
	e.runOnCompose("ran")
	e.sh(`docker-compose exec -T registry ls /var/lib/registry/docker/registry/v2/repositories/ingot`)
	if e.tool("sh", "-c", "docker-compose exec -T agent getent hosts registry").Run() == nil {
		t.Error("the agent is on the registry's network")
	}

	e.sh(`docker-compose rm --stop --force certificates server enrol agent; docker-compose up --detach`)
	e.runOnCompose("cached")
	e.retry(`docker-compose exec -T server ingot admin agent list | grep -w online`)
	agents := e.sh(`docker-compose exec -T server ingot admin agent list`)
	if strings.Count(agents, "compose") != 1 {
		t.Errorf("the agent has not kept its identity:\n%s", agents)
	}
}

// startKubernetes runs the API server and the controllers that make pods. There is no node.
func (e *exampleProject) startKubernetes() {
	e.t.Helper()
	etcd := "http://" + freeAddress(e.t, "127.0.0.1")
	peers := "http://" + freeAddress(e.t, "127.0.0.1")
	api := freeAddress(e.t, "127.0.0.1")
	_, port, _ := net.SplitHostPort(api)
	e.sh(`cd; openssl genrsa -out accounts.key; echo secret,admin,1,system:masters >tokens.csv
		kubectl config set-cluster test --server "https://$1" --insecure-skip-tls-verify; kubectl config set-credentials admin --token secret
		kubectl config set-context test --cluster test --user admin --namespace ingot; kubectl config use-context test`,
		api)
	start := func(command string) { startProcess(e.t, e.tool("sh", "-c", "cd; exec "+command)) }
	start("etcd --unsafe-no-fsync --listen-client-urls " + etcd + " --advertise-client-urls " + etcd +
		" --listen-peer-urls " + peers)
	start("kube-apiserver --etcd-servers " + etcd + " --bind-address 127.0.0.1 --secure-port " + port +
		" --cert-dir api --token-auth-file tokens.csv" +
		" --allow-privileged --endpoint-reconciler-type none --service-cluster-ip-range 10.96.0.0/24" +
		" --service-account-issuer test --service-account-key-file accounts.key " +
		"--service-account-signing-key-file accounts.key")
	e.retry(`kubectl get --raw /readyz`)
	start("kube-controller-manager --kubeconfig .kube/config --secure-port 0 --leader-elect=false " +
		"--controllers job,statefulset,serviceaccount")
}

// pod is what runPod reads of a Kubernetes pod.
type pod struct {
	Metadata struct{ Name string }
	Spec     struct {
		SecurityContext struct{ RunAsUser, FSGroup int }
		Containers      []struct {
			Args            []string
			SecurityContext struct{ Privileged bool }
			ReadinessProbe  struct{ Exec struct{ Command []string } }
			VolumeMounts    []struct{ Name, MountPath string }
			Env             []struct {
				Name, Value string
				ValueFrom   *struct{ SecretKeyRef struct{ Name, Key string } }
			}
		}
		Volumes []struct {
			Name   string
			Secret *struct {
				SecretName  string
				DefaultMode os.FileMode
			}
		}
	}
}

// runPod stands in for a node: it has Docker run a pod's container, with its rights, variables and secrets.
func (e *exampleProject) runPod(selector string, flags ...string) (p pod) {
	e.t.Helper()
	p = decode[struct{ Items []pod }](e.t,
		e.sh(`kubectl get pods --output json --field-selector status.phase=Pending --selector "$1"`, selector)).Items[0]
	secret := func(name string) map[string][]byte {
		return decode[struct{ Data map[string][]byte }](e.t, e.sh(`kubectl get secret "$1" --output json`, name)).Data
	}
	container := p.Spec.Containers[0]
	rights := p.Spec.SecurityContext
	args := append([]string{
		"run", "--detach", "--name", p.Metadata.Name, "--network", "ingot_default", "--user",
		fmt.Sprintf("%d:%d", rights.RunAsUser, rights.FSGroup),
	}, flags...)
	args = append(args,
		map[bool]string{true: "--privileged", false: "--cap-drop=ALL"}[container.SecurityContext.Privileged])
	for _, variable := range container.Env {
		if from := variable.ValueFrom; from != nil {
			variable.Value = string(secret(from.SecretKeyRef.Name)[from.SecretKeyRef.Key])
		}
		args = append(args, "--env", variable.Name+"="+variable.Value)
	}
	folders := map[string]string{}
	for _, volume := range p.Spec.Volumes {
		dir := e.t.TempDir()
		folders[volume.Name] = dir + ":"
		must(e.t, os.Chmod(dir, 0o777))
		if volume.Secret != nil {
			for name, data := range secret(volume.Secret.SecretName) {
				must(e.t, os.WriteFile(filepath.Join(dir, name), data, volume.Secret.DefaultMode))
				must(e.t, os.Chown(filepath.Join(dir, name), 0, rights.FSGroup))
			}
		}
	}
	for _, mount := range container.VolumeMounts {
		args = append(args, "--volume", folders[mount.Name]+mount.MountPath)
	}
	e.runTool("docker", append(append(args, "ingot"), container.Args...)...)
	return p
}

// checkKubernetes applies examples/kubernetes, runs its pods in Docker, and checks that each agent takes one job and
// exits.
func (e *exampleProject) checkKubernetes() {
	t := e.t
	e.startKubernetes()
	e.write("pages/index.txt", e.read("pages/index.txt")+"\nAn edit for each job.\n")
	e.sh(`
		cd; docker-compose stop agent
		docker-compose exec -T server ingot admin token create --pool default >agent-token
		docker run --rm -v "$HOME:/src" ingot daemon certs certs hosts
		kubectl apply --validate=strict --warnings-as-errors --kustomize "$1"
		kubectl create secret generic host-tls --from-file certs/hosts
		kubectl create secret generic client-tls --from-file certs/client
		kubectl create secret generic server --from-literal url=https://server:7420 --from-file token=agent-token --from-file ca.pem`,
		absolute(t, "../examples/kubernetes"))
	const selectorTemplate = `{{range $k, $v := .spec.selector}},{{$k}}={{$v}}{{end}}`
	hosts := e.sh(`kubectl get service hosts --output go-template='` + selectorTemplate + `'`)[1:]
	const waiting = `[ "$(kubectl get pods --no-headers --field-selector status.phase=Pending --selector "$1" |` +
		` wc -l)" = "$2" ]`
	e.retry(waiting, hosts, "2")
	e.sh(`kubectl get persistentvolumeclaim home-hosts-0 home-hosts-1`)
	host := e.runPod(hosts, "--network-alias", "hosts")
	e.retry(`docker exec "$@"`,
		append([]string{host.Metadata.Name}, host.Spec.Containers[0].ReadinessProbe.Exec.Command...)...)

	var agents []string
	for range 3 {
		e.retry(waiting, "job-name=agents", "8")
		agents = append(agents, e.runPod("job-name=agents").Metadata.Name)
		// The Job replaces a pod that has ended.
		e.sh(`kubectl patch pod "$1" --subresource status --patch '{"status": {"phase": "Succeeded"}}'`,
			agents[len(agents)-1])
	}
	if used := e.runOnCompose("ran"); used[0] == used[1] || used[1] == used[2] {
		t.Errorf("an agent took two jobs: %v", used)
	}
	e.contains(e.sh(`docker wait "$@" | xargs`, agents...), "0 0 0")
}
