package integration

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
)

// soakCase is a random project, and what a run of it has to give. The model
// shares no code with the product: it hashes in Go what the steps hash in a shell.
type soakCase struct {
	files map[string]string
	jobs  []soakJob
}

// soakJob is what the model expects of one job.
type soakJob struct {
	name, status string
	// sums holds what each step prints, which is a hash of all that it can see.
	sums      []string
	artifacts map[string]string
	// deploys is true for a job with a side effect, which nothing in the pipeline declares.
	deploys bool
}

const (
	soakSecret = "the-secret-of-the-soak"
	// hashStep prints a hash of all that the step can see. In these scripts only cat writes files: on a full disk,
	// BusyBox's cut exits with 0, and its head names no cause.
	hashStep = `{ echo $SALT %d; cat state src/* out/* 2>/dev/null || true; ` +
		`} | sha256sum | cut -c-64 | cat > next; mv next state; cat state`
	// deployStep prints the receipt that the outside has given it.
	deployStep = `wget -qO- $OUTSIDE`
	// makeStep trusts a file that looks fresh, as make does. It fails if an earlier step has left that file half
	// written.
	makeStep = `if [ -z "$(find /made -name $SALT -mtime -1)" ]; then { echo first; sleep 0.3; echo second; ` +
		`} | cat > /made/$SALT; fi; ` +
		`grep -q second /made/$SALT`
	// packStep writes the job's artifact and its output.
	packStep = `mkdir -p out; yes $(cat state) | head -c %d | cat > out/%s; echo sum=$(cat state) >> $INGOT_OUTPUT`
)

// jobFeatures lists features that must not change what a job gives. Each is YAML for the job, and the start of its
// first script.
var jobFeatures = [][2]string{
	{"caches: {warm: /warm}", "date > /warm/last; test ! -s /warm/token"},
	{"caches: {one: {path: /one, sharing: locked}}", "date > /one/last"},
	{
		"services: {web: {image: 'small:1', command: httpd -f -p 80, ready: nc 127.0.0.1 80 </dev/null}}",
		"nc web 80 </dev/null",
	},
	{"secrets: TOKEN", "echo $TOKEN"},
	{"reuse: false", "sleep 0.2"},
	{"network: none", "setsid sleep 9999 & :"},
	{"resources: {memory: 256M}", ":"},
	{"user: app", ":"},
	{"retries: 1", ":"},
	{"timeout: 10m", deployStep},
	{"downloads: other.test", deployStep},
	{"caches: {made: {path: /made, sharing: locked}}", makeStep},
	{"caches: {made: {path: /made, sharing: locked}}", makeStep},
	{"secrets: TOKEN\n    caches: {warm: /warm}", "echo $TOKEN | cat > /warm/token"},
}

// newSoakCase returns the project for the run of that number. Neighbouring runs get one of a few pipelines and
// little choice of source, so that they share jobs and steps. Later runs always get new pipelines.
func newSoakCase(seed uint64, run int, outside string) soakCase {
	random := rand.New(rand.NewPCG(seed, uint64(run)))
	edition := run/8 + random.IntN(2)
	shape := rand.New(rand.NewPCG(^seed, uint64(edition)))
	sources := []string{"src/a", "src/b", "src/c"}
	project := soakCase{
		files: map[string]string{"Dockerfile": fmt.Sprintf("FROM small:1\nCOPY src/a /a\nRUN cat /a > /%d\n", edition)},
	}
	for _, name := range sources {
		project.files[name] = fmt.Sprintln(name, random.IntN(4)/3)
	}
	text := fmt.Sprintf("name: soak%d\nenv: {OUTSIDE: %q}\ndefaults: {image: 'small:1'}\njobs:\n", shape.IntN(2),
		outside)
	for i := range 1 + shape.IntN(4) {
		job := soakJob{name: fmt.Sprint("j", i), status: "passed"}
		visible := map[string]string{}
		var inputs, needs []string
		for _, name := range sources {
			if shape.IntN(2) == 0 {
				inputs = append(inputs, name)
				visible[name] = project.files[name]
			}
		}
		for _, need := range project.jobs {
			if shape.IntN(2) == 0 {
				needs = append(needs, need.name)
				maps.Copy(visible, need.artifacts)
				if need.status != "passed" {
					job.status = "skipped"
				}
			}
		}
		feature := pick(shape, jobFeatures)
		salt := fmt.Sprint("edition", edition)
		text += fmt.Sprintf(`  %s:
    inputs: [%s]
    needs: [%s]
    env: {SALT: %s}
    artifacts: out/%[1]s
    %[5]s
    steps:
`,
			job.name, strings.Join(inputs, ", "), strings.Join(needs, ", "), salt, feature[0])

		job.deploys = feature[1] == deployStep

		var scripts []string
		state := ""
		for range 1 + shape.IntN(2) {
			word := shape.IntN(2)
			seen := fmt.Sprintln(salt, word) + state + concatenated(visible, "src/") + concatenated(visible, "out/")
			state = fmt.Sprintf("%x\n", sha256.Sum256([]byte(seen)))
			scripts = append(scripts, fmt.Sprintf(hashStep, word))
			job.sums = append(job.sums, state)
		}
		size := pick(shape, []int{100, 50_000, 1_000_000})
		ending := ""
		if shape.IntN(8) == 0 {
			ending = "; exit 7"
			if job.status == "passed" {
				job.status = "failed"
			}
		}
		scripts[0] = feature[1] + "; " + scripts[0]
		scripts[len(scripts)-1] += "; " + fmt.Sprintf(packStep, size, job.name) + ending
		for _, script := range scripts {
			text += fmt.Sprintf("      - %q\n", script)
		}
		if job.status == "passed" {
			job.artifacts = map[string]string{"out/" + job.name: strings.Repeat(state, size/len(state)+1)[:size]}
		}
		project.jobs = append(project.jobs, job)
	}
	if shape.IntN(5) == 0 {
		text += "  image: {inputs: [Dockerfile, src/a], build: {}}\n"
		project.jobs = append(project.jobs, soakJob{name: "image", status: "passed"})
	}
	project.files["ingot.yml"] = text
	return project
}

// concatenated returns what `cat FOLDER*` prints.
func concatenated(files map[string]string, folder string) (content string) {
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if strings.HasPrefix(name, folder) {
			content += files[name]
		}
	}
	return content
}

// exitCode returns the exit code of an undisturbed run.
func (c soakCase) exitCode() int {
	if slices.ContainsFunc(c.jobs, func(j soakJob) bool { return j.status == "failed" }) {
		return 1
	}
	return 0
}

// soakDocument is what the soak reads of `ingot run --json`.
type soakDocument struct {
	Jobs []struct {
		jobDocument
		Outputs map[string]string
	}
}

// differences lists how a run differs from the model. A run that was cut short may have left jobs undone, but each job
// that it reports as passed must be right.
func (c soakCase) differences(document soakDocument, log string, cutShort bool) (wrong []string) {
	if !cutShort && len(document.Jobs) != len(c.jobs) {
		wrong = append(wrong, fmt.Sprintf("it has %d jobs of %d", len(document.Jobs), len(c.jobs)))
	}
	for _, got := range document.Jobs {
		want := c.jobs[slices.IndexFunc(c.jobs, func(j soakJob) bool { return j.name == got.Name })]
		if got.Status != want.status && (!cutShort || got.Status == "passed") {
			wrong = append(wrong, fmt.Sprintf("%s is %s, want %s", got.Name, got.Status, want.status))
		}
		if got.Status != "passed" || want.artifacts == nil {
			continue
		}
		path := "out/" + want.name
		digest := fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(want.artifacts[path])))
		if len(got.Artifacts) != 1 || got.Artifacts[0].Path != path || got.Artifacts[0].Digest != digest {
			wrong = append(wrong, fmt.Sprintf("%s has the artifacts %v, want %s", got.Name, got.Artifacts, digest))
		}
		if got.Outputs["sum"]+"\n" != want.sums[len(want.sums)-1] {
			wrong = append(wrong, fmt.Sprintf("%s has the outputs %v", got.Name, got.Outputs))
		}
		for _, sum := range want.sums {
			if !strings.Contains(log, "| "+sum) {
				wrong = append(wrong, fmt.Sprintf("the log of %s lacks %s", got.Name, sum))
			}
		}
	}
	return wrong
}

// soakOutside is the server that jobs deploy to. It answers each request with a new receipt.
type soakOutside struct {
	issued atomic.Int64
	// claimed holds the receipts that some run has shown.
	claimed sync.Map
}

func (o *soakOutside) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	_, _ = fmt.Fprintf(w, "receipt %d\n", o.issued.Add(1))
}

var receiptInLog = regexp.MustCompile(`(?m)^(\S+) +\| receipt (\d+)$`)

// missedDeployments lists the jobs that have passed without a deployment of their own. issued is the last receipt from
// before the run.
func (o *soakOutside) missedDeployments(c soakCase, document soakDocument, log string, issued int64) (wrong []string) {
	deployed := map[string]bool{}
	for _, match := range receiptInLog.FindAllStringSubmatch(log, -1) {
		receipt, _ := strconv.ParseInt(match[2], 10, 64)
		_, isClaimed := o.claimed.LoadOrStore(receipt, true)
		if receipt > issued && !isClaimed {
			deployed[match[1]] = true
		}
	}
	for _, got := range document.Jobs {
		deploys := slices.ContainsFunc(c.jobs, func(j soakJob) bool { return j.name == got.Name && j.deploys })
		if deploys && got.Status == "passed" && !deployed[got.Name] {
			wrong = append(wrong, got.Name+" has passed without deploying")
		}
	}
	return wrong
}
