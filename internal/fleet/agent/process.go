package agent

import (
	"bufio"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"time"

	"github.com/ingot-ci/ingot/internal/fleet/api"
	"github.com/ingot-ci/ingot/internal/home"
	"github.com/ingot-ci/ingot/internal/system"
	"github.com/ingot-ci/ingot/internal/system/proctree"
)

const (
	// WorkerCommand is the hidden subcommand of `ingot agent` that calls Work.
	WorkerCommand = "work"
	// GuardFlag has it call proctree.Guard first.
	GuardFlag = "guard"
)

// ErrBrokeDown is Work's error when this machine has failed the job, and the server knows. The worker then exits with BrokeDownCode.
var ErrBrokeDown = errors.New("the worker has broken down")

// BrokeDownCode is a worker's exit code after ErrBrokeDown.
const BrokeDownCode = 1

// exit is the end of a worker.
type exit struct {
	worker string
	broken bool
}

// briefing is the first line of a worker's standard input, where no other process can
// read its secrets. A second line cancels the job, and the end of the input gives it up.
type briefing struct {
	Assignment         api.Assignment
	Servers, Authority string
	Agent              string
	Key                []byte
	Home               home.Home
	Config             home.Config
	Host               home.Host
	// Folder is for a host job.
	Folder string
}

// workerProcess is a listener's end of a worker.
type workerProcess struct{ input io.WriteCloser }

func (w *workerProcess) cancel() { go func() { _, _ = io.WriteString(w.input, "cancel\n") }() }

func self() string {
	// This is the same program even after an upgrade has replaced its file.
	if runtime.GOOS == "linux" {
		return "/proc/self/exe"
	}
	path, _ := os.Executable()
	return path
}

// refusal says what a job asks for that the agent's owner has not consented to. No server overrules that.
func (l *listener) refusal(task *api.Task) string {
	privileged := task.Spec.Sandbox.Privileged
	for _, step := range task.Spec.Steps {
		for _, service := range step.Services {
			privileged = privileged || service.Privileged
		}
	}
	if task.Spec.Sandbox.Host && !l.AllowHostJobs {
		return "does not allow host jobs"
	} else if privileged && !l.Config.AllowPrivileged {
		return "does not allow privileged jobs"
	}
	return ""
}

func (l *listener) startWorker(assignment *api.Assignment) {
	task := &assignment.Task
	client := l.client.As(assignment.Credential)
	log := l.log.With("run", task.Run, "job", task.Spec.Name)
	giveBack := func(reason string) {
		log.Warn("it " + reason)
		ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
		defer cancel()
		_, _ = api.Release.Insist(ctx, client, time.Second, api.LeaveRequest{Reason: reason})
	}
	if refusal := l.refusal(task); refusal != "" {
		l.rest()
		giveBack(refusal)
		return
	}
	brief := briefing{
		Assignment: *assignment,
		Servers:    l.client.Servers(),
		Authority:  l.Authority,
		Agent:      l.Name,
		Key:        l.identity.Key,
		Home:       l.Home,
		Config:     l.Config,
		Host:       l.Host,
		Folder:     filepath.Join(l.jobFolders(), rand.Text()),
	}
	cmd := exec.CommandContext(context.Background(), self(), "agent", WorkerCommand)
	cmd.Args[0] = os.Args[0]
	if task.Spec.Sandbox.Host {
		cmd.Args = append(cmd.Args, "--"+GuardFlag)
	}
	// Ctrl-C is for the listener, which lets its jobs finish.
	system.Detach(cmd)
	input, inputErr := cmd.StdinPipe()
	output, err := cmd.StderrPipe()
	err = cmp.Or(inputErr, err)
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		l.rest()
		giveBack("cannot start a worker: " + err.Error())
		return
	}
	log.Info("it has taken a job", "project", task.Project, "pid", cmd.Process.Pid)
	// A job that was requeued may come back while its first worker is still stopping.
	key := assignment.ID
	if l.workers[key] != nil {
		key += rand.Text()
	}
	l.workers[key] = &workerProcess{input}
	_ = json.NewEncoder(input).Encode(brief)
	go func() {
		for lines := bufio.NewScanner(output); lines.Scan(); {
			log.Info(lines.Text())
		}
		_, _ = io.Copy(io.Discard, output)
		err := cmd.Wait()
		if err != nil && cmd.ProcessState.ExitCode() != BrokeDownCode {
			giveBack("has lost the job's worker (" + err.Error() + ")")
		}
		_ = proctree.RemoveAll(brief.Folder)
		l.exited <- exit{key, err != nil}
	}()
}

// dismissWorkers has each give up its job, and waits for that.
func (l *listener) dismissWorkers() {
	for _, worker := range l.workers {
		_ = worker.input.Close()
	}
	for len(l.workers) > 0 {
		delete(l.workers, (<-l.exited).worker)
	}
}
