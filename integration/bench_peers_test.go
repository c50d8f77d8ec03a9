package integration

import (
	"cmp"
	"fmt"
	"strings"
	"testing"
)

const (
	peerImage           = "bench:1"
	peerJobs, peerSteps = 10, 5
)

// bashRoot is a root filesystem with bash, which the peers need.
var bashRoot = fixture("bash", "scripts/rootfs", "$OUT", "bash")

// peer is another engine that runs pipelines on this machine, in Docker.
type peer struct {
	name string
	args []string
	// file is where the peer reads its pipeline. head, job and step are its syntax, as tenJobs takes it.
	file, head, job, step string
	// slower is how many times as long as Ingot the peer should take, with every step executed.
	slower float64
}

var peers = []peer{{
	name:   "gitlab-ci-local",
	args:   []string{"--helper-image", peerImage},
	file:   ".gitlab-ci.yml",
	head:   "default: {image: '" + peerImage + "'}\n",
	job:    "%s:\n  script:\n",
	step:   "    - %s\n",
	slower: 3,
}, {
	name: "act",
	args: []string{
		"--platform", "bench=" + peerImage, "--pull=false", "--action-offline-mode", "--no-cache-server",
		"--network", "host", "--container-daemon-socket", "-",
	},
	file:   ".github/workflows/bench.yml",
	head:   "on: push\njobs:\n",
	job:    "  %s:\n    runs-on: bench\n    steps:\n",
	step:   "      - run: %s\n",
	slower: 7,
}}

// tenJobs returns the pipeline that all engines run, in one engine's syntax. No two steps are alike, or Ingot would
// share them. No step's output is part of its script, as the engines echo the scripts too.
func tenJobs(head, job, step string) string {
	text := head
	for i := range peerJobs {
		text += fmt.Sprintf(job, fmt.Sprint("job", i))
		for k := range peerSteps {
			text += fmt.Sprintf(step, fmt.Sprintf("echo job%d-step%d-$((6*7))", i, k))
		}
	}
	return text
}

// ranEveryStep fails the test unless an engine's output has the line of each step of tenJobs.
func ranEveryStep(t testing.TB, engine, output string) {
	t.Helper()
	for i := range peerJobs {
		for k := range peerSteps {
			if !strings.Contains(output, fmt.Sprintf("job%d-step%d-42", i, k)) {
				t.Fatalf("%s did not run step %d of job %d:\n%s", engine, k, i, output)
			}
		}
	}
}

// newTenJobEnv returns an environment whose pipeline is tenJobs.
func newTenJobEnv(b *testing.B) *testEnv {
	env := newBenchEnv(b)
	env.mustRun("image", "import", peerImage, bashRoot(b))
	env.write("ingot.yml",
		tenJobs("name: bench\ndefaults: {image: '"+peerImage+"'}\njobs:\n", "  %s:\n    steps:\n", "      - %s\n"))
	return env
}

// BenchmarkTenJobsOfFiveSteps compares Ingot with the peers on a pipeline of trivial steps.
func BenchmarkTenJobsOfFiveSteps(b *testing.B) {
	env := newTenJobEnv(b)
	env.vars = append(env.vars, "ACT_DISABLE_VERSION_CHECK=1")
	for _, p := range peers {
		env.write(p.file, tenJobs(p.head, p.job, p.step))
	}
	env.runTool("sh", "-ec", "git init --initial-branch main; git add .; git commit --message Begin")
	noDocker := env.startDocker()
	if noDocker == nil {
		env.runTool("sh", "-ec", `tar -C "$0" --owner 0 --group 0 -c . | docker import - "$1"`, bashRoot(b), peerImage)
	}

	contenders := []func() seconds{
		func() seconds {
			took, display := env.timeExecuted(peerJobs*peerSteps, "--no-cache")
			ranEveryStep(b, "ingot", display)
			return took
		},
		func() seconds { return median(9, func() seconds { return env.timeCached(peerJobs) }) },
	}
	absent := make([]error, len(peers))
	for i, p := range peers {
		path, err := findOptional(p.name)
		absent[i] = cmp.Or(err, noDocker)
		contenders = append(contenders, func() seconds {
			if absent[i] != nil {
				return 0
			}
			took, stdout, stderr := timeCommand(b, env.tool(path, p.args...))
			ranEveryStep(b, p.name, stdout+stderr)
			return took
		})
	}
	medians(1, contenders...) // This round warms each contender up.
	times := medians(3, contenders...)

	// The peers keep no results, so their time is the same whether or not something changed.
	against := func(i int, work string, ingot seconds, target float64) row {
		if absent[i] != nil {
			return skippedRow(work, ingot, peers[i].name, absent[i])
		}
		return compare(work, ingot, peers[i].name, times[2+i]).fasterBy(target)
	}
	for i := range peers {
		against(i, "10 jobs of 5 trivial steps, nothing changed", times[1], 100).print()
	}
	for i, p := range peers {
		against(i, "10 jobs of 5 trivial steps, every step executed", times[0], p.slower).print()
	}
}
