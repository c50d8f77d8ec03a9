package agent

import (
	"bufio"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"time"

	"github.com/ingot-ci/ingot/internal/fleet/api"
	"github.com/ingot-ci/ingot/internal/home"
	"github.com/ingot-ci/ingot/internal/system"
	"github.com/ingot-ci/ingot/internal/system/proctree"
	"github.com/ingot-ci/ingot/job"
)

const (
	// WorkerCommand is the hidden subcommand of `ingot agent` that calls Work.
	WorkerCommand = "work"
	// GuardFlag is the flag of WorkerCommand that makes it call proctree.Guard first.
	GuardFlag = "guard"
	// BrokeDownCode is a worker's exit code after ErrBrokeDown.
	BrokeDownCode = 1

	// giveBackTimeout bounds how long the listener takes to give a job back to the server.
	giveBackTimeout = 5 * time.Second
)

// ErrBrokeDown is the error of Work when the job failed through a fault of this machine, and the server has been told.
var ErrBrokeDown = errors.New("the worker has broken down")

// workerConfig is all that a worker needs. It is sent as the first line of the worker's standard input, where no other
// process can read its secrets. A second line cancels the job, and the end of the input makes the worker abandon it.
type workerConfig struct {
	Assignment api.Assignment
	Servers    string
	Authority  string
	// Agent is the agent's name, and Key is its private key.
	Agent  string
	Key    []byte
	Home   home.Home
	Config home.Config
	Host   home.Host
	// Folder is where a host job runs.
	Folder string
}

// workerProcess is the listener's handle on a worker.
type workerProcess struct {
	cmd   *exec.Cmd
	input io.WriteCloser
	// output has the lines that the worker writes for the agent's log.
	output io.Reader
}

// workerExit says that a worker has ended.
type workerExit struct {
	// key is the worker's key in listener.workers.
	key       string
	brokeDown bool
}

// startWorker starts a worker for a job. If it cannot or must not, it gives the job back.
func (l *listener) startWorker(assignment *api.Assignment) {
	task := &assignment.Task
	client := l.client.As(assignment.Credential)
	log := l.log.With("run", task.Run, "job", task.Spec.Name)

	refusal := l.refusal(task.Spec.Spec)
	if refusal != "" {
		l.pauseAfterBreakdown()
		giveBack(client, log, refusal)
		return
	}

	config := l.workerConfigFor(assignment)
	process, err := startWorkerProcess(task.Spec.Sandbox.Host)
	if err != nil {
		l.pauseAfterBreakdown()
		giveBack(client, log, "cannot start a worker: "+err.Error())
		return
	}
	log.Info("it has taken a job", "project", task.Project, "pid", process.cmd.Process.Pid)

	// A job that was requeued may come back while its first worker is still stopping.
	key := assignment.ID
	if l.workers[key] != nil {
		key += rand.Text()
	}
	l.workers[key] = process
	_ = json.NewEncoder(process.input).Encode(config)

	go func() {
		err := process.wait(log)
		if err != nil && process.cmd.ProcessState.ExitCode() != BrokeDownCode {
			giveBack(client, log, "has lost the job's worker ("+err.Error()+")")
		}
		_ = proctree.RemoveAll(config.Folder)
		l.exits <- workerExit{key: key, brokeDown: err != nil}
	}()
}

// refusal says what a job asks for that the agent's owner has not consented to, or is empty. No server can overrule it.
func (l *listener) refusal(spec *job.Spec) string {
	if spec.Sandbox.Host && !l.AllowHostJobs {
		return "does not allow host jobs"
	}
	if needsPrivilege(spec) && !l.Config.AllowPrivileged {
		return "does not allow privileged jobs"
	}
	return ""
}

func needsPrivilege(spec *job.Spec) bool {
	for _, step := range spec.Steps {
		for _, service := range step.Services {
			if service.Privileged {
				return true
			}
		}
	}
	return spec.Sandbox.Privileged
}

func (l *listener) workerConfigFor(assignment *api.Assignment) workerConfig {
	return workerConfig{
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
}

// giveBack ends the lease on a job that has no worker to end it. The server shows the reason after "agent NAME", so it
// must be a phrase without a subject.
func giveBack(client *api.Client, log *slog.Logger, reason string) {
	log.Warn("it " + reason)
	ctx, cancel := context.WithTimeout(context.Background(), giveBackTimeout)
	defer cancel()
	_, _ = api.Release.CallWithRetry(ctx, client, leaveRetryFor, api.LeaveRequest{Reason: reason})
}

// abandonJobs makes each worker abandon its job, and waits until all have ended.
func (l *listener) abandonJobs() {
	for _, worker := range l.workers {
		_ = worker.input.Close()
	}
	for len(l.workers) > 0 {
		exit := <-l.exits
		delete(l.workers, exit.key)
	}
}

func startWorkerProcess(isHostJob bool) (*workerProcess, error) {
	cmd := exec.CommandContext(context.Background(), ownProgram(), "agent", WorkerCommand)
	cmd.Args[0] = os.Args[0]
	if isHostJob {
		cmd.Args = append(cmd.Args, "--"+GuardFlag)
	}
	// Ctrl-C must reach only the listener, which lets its jobs finish.
	system.Detach(cmd)

	input, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	output, err := cmd.StderrPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	return &workerProcess{cmd: cmd, input: input, output: output}, nil
}

// ownProgram returns the path of the running program.
func ownProgram() string {
	// This path leads to the same program even after an upgrade has replaced its file.
	if runtime.GOOS == "linux" {
		return "/proc/self/exe"
	}
	path, _ := os.Executable()
	return path
}

// cancelJob tells the worker to cancel its job, and does not wait for the worker to read that.
func (p *workerProcess) cancelJob() {
	go func() { _, _ = io.WriteString(p.input, "cancel\n") }()
}

// wait copies the worker's output into a log, until the worker has ended.
func (p *workerProcess) wait(log *slog.Logger) error {
	lines := bufio.NewScanner(p.output)
	for lines.Scan() {
		log.Info(lines.Text())
	}
	// The scanner stops at a line that is too long, and the worker must not block on the rest.
	_, _ = io.Copy(io.Discard, p.output)
	return p.cmd.Wait()
}
