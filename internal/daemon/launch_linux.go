package daemon

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"os/exec"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/home"
)

// The daemon is `ingot daemon serve`, run as PID 1 of PID and mount namespaces of its own. However it dies, the kernel
// then ends its steps and drops their mounts.
//
// The command that launches the daemon talks to it through variables and two pipes. The daemon waits for one byte on
// its standard input before it begins, and writes its readiness to readyFD. The daemon's side of this is
// EnterIfLaunched.
const (
	// RuncVariable holds the path of the runc that the launcher has found.
	RuncVariable = "INGOT_DAEMON_RUNC"
	// settingsVariable holds the daemon's Settings as JSON.
	settingsVariable = "INGOT_DAEMON_SETTINGS"
	// tiedVariable is set for a daemon that ends when its standard input does, and so with its launcher.
	tiedVariable = "INGOT_DAEMON_TIED"
	// stageVariable holds one of the stages below.
	stageVariable = "INGOT_DAEMON_STAGE"

	// stageMapped is a process that has its ids from the start, as its launcher is root.
	stageMapped = "mapped"
	// stageUnmapped is a process in a new user namespace, whose ids the launcher has yet to map.
	stageUnmapped = "unmapped"
	// stageRegained is a process that was unmapped, and has regained its capabilities by a second exec.
	stageRegained = "regained"

	readyFD = 3
	// startTimeout is how long a daemon may take to become ready, which includes a wait for its predecessor to stop.
	startTimeout = 2 * responseTimeout
)

// readiness is the daemon's report to its launcher. It is empty for a daemon that is ready.
type readiness struct {
	Error string
	Fix   string
}

// Serve runs the home's daemon in the foreground, until the daemon stops or the context ends. It calls ready once
// clients can connect. public is the daemon's Settings.Public.
func Serve(ctx context.Context, ingotHome home.Home, public bool, ready func()) error {
	if err := FilesOf(ingotHome).Create(); err != nil {
		return err
	}
	if status, err := StatusOf(ctx, ingotHome); err == nil {
		err := fmt.Errorf("this home's daemon is already running, as process %d", status.PID)
		return fault.Mistake(err, "end it with `ingot daemon stop`")
	}

	settings := Settings{Proxies: OwnProxies(), Public: public}
	daemon, err := launch(ctx, launchOptions{home: ingotHome, settings: settings, log: os.Stderr, tied: true})
	if err != nil {
		return err
	}
	ready()
	stopWatching := context.AfterFunc(ctx, func() { _ = daemon.stdin.Close() })
	defer stopWatching()

	if err := daemon.cmd.Wait(); err != nil {
		// The daemon's steps may have left secrets in their files.
		sweepErr := sweep(ctx, ingotHome)
		return errors.Join(fmt.Errorf("the daemon ended: %w", err), sweepErr)
	}
	return nil
}

// startInBackground launches a daemon that outlives this command.
func startInBackground(ctx context.Context, ingotHome home.Home) error {
	daemon, err := launchWithLogFile(ctx, ingotHome, Settings{})
	if err != nil {
		return err
	}
	// If the daemon ends before this command does, it must not stay a zombie.
	go func() { _ = daemon.cmd.Wait() }()
	return nil
}

// sweep launches a daemon that only discards the filesystems that may hold a secret, and waits for its end.
func sweep(ctx context.Context, ingotHome home.Home) error {
	daemon, err := launchWithLogFile(ctx, ingotHome, Settings{SweepOnly: true})
	if err != nil {
		return err
	}
	return daemon.cmd.Wait()
}

func launchWithLogFile(ctx context.Context, ingotHome home.Home, settings Settings) (*process, error) {
	log, err := os.OpenFile(FilesOf(ingotHome).Log(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	return launch(ctx, launchOptions{home: ingotHome, settings: settings, log: log})
}

type launchOptions struct {
	home home.Home
	// settings holds those of the daemon's settings that do not come from the home's configuration.
	settings Settings
	// log becomes the daemon's standard error.
	log *os.File
	// tied makes the daemon end with this process.
	tied bool
}

// process is a daemon that has been launched.
type process struct {
	cmd   *exec.Cmd
	stdin io.WriteCloser
}

// launch starts a daemon, and waits until it is ready.
func launch(ctx context.Context, options launchOptions) (*process, error) {
	cmd, err := daemonCommand(options)
	if err != nil {
		return nil, err
	}
	mapping, err := findIDMapping()
	if err != nil {
		return nil, err
	}
	rootless := mapping != nil
	stage := stageMapped
	if rootless {
		stage = stageUnmapped
		cmd.SysProcAttr.Cloneflags |= syscall.CLONE_NEWUSER
	}
	cmd.Env = append(cmd.Env, stageVariable+"="+stage)

	stdin, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	readyReader, readyWriter, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer readyReader.Close()
	cmd.ExtraFiles = []*os.File{readyWriter}

	// The daemon must not inherit a pipe that this command has inherited, or it would keep that pipe open for ever.
	const afterStandardStreams = 3
	_ = unix.CloseRange(afterStandardStreams, math.MaxUint32, unix.CLOSE_RANGE_CLOEXEC)
	err = cmd.Start()
	_ = readyWriter.Close()
	if err != nil {
		return nil, namespaceError(err, rootless)
	}

	daemon := &process{cmd: cmd, stdin: stdin}
	if err := daemon.begin(ctx, mapping, readyReader, options.log); err != nil {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
		return nil, err
	}
	return daemon, nil
}

// daemonCommand returns the command that runs this binary as the daemon, in new PID and mount namespaces.
func daemonCommand(options launchOptions) (*exec.Cmd, error) {
	settings, err := withConfiguration(options.settings, options.home)
	if err != nil {
		return nil, err
	}
	encodedSettings, err := json.Marshal(settings)
	if err != nil {
		return nil, err
	}
	runc, err := findRunc()
	if err != nil {
		return nil, err
	}
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}

	cmd := exec.Command(self, "daemon", "serve")
	cmd.Dir = "/"
	cmd.Stderr = options.log
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Cloneflags: syscall.CLONE_NEWPID | syscall.CLONE_NEWNS}
	// The daemon inherits no other variable, as the caller's environment may hold secrets.
	cmd.Env = []string{
		"INGOT_HOME=" + options.home.Dir,
		"PATH=" + os.Getenv("PATH"),
		RuncVariable + "=" + runc,
		settingsVariable + "=" + string(encodedSettings),
		// These lift BuildKit's limits for the log of an image build, which is the only log that goes through BuildKit.
		"BUILDKIT_STEP_LOG_MAX_SIZE=268435456",
		"BUILDKIT_STEP_LOG_MAX_SPEED=-1",
	}
	// Only a binary that was built with the race detector reads GORACE.
	if raceOptions, isSet := os.LookupEnv("GORACE"); isSet {
		cmd.Env = append(cmd.Env, "GORACE="+raceOptions)
	}
	if options.tied {
		cmd.Env = append(cmd.Env, tiedVariable+"=1")
	}
	return cmd, nil
}

// withConfiguration completes a daemon's settings from the home's configuration.
func withConfiguration(settings Settings, ingotHome home.Home) (Settings, error) {
	config, err := ingotHome.Config()
	if err != nil {
		return Settings{}, err
	}
	settings.Offer = Offer{
		Capabilities: config.Capabilities,
		Slots:        config.Parallel,
		Privileged:   config.AllowPrivileged,
	}
	settings.DiskBudget = config.DiskBudget
	settings.HostLoopback = config.HostLoopback
	return settings, nil
}

// namespaceError explains why the daemon's process could not be created.
func namespaceError(err error, rootless bool) error {
	if rootless {
		// The cause may be ENOSPC, which here means that no more namespaces are allowed. It is left out, or it would
		// be reported as a full disk.
		return fault.WithFix(errors.New("this system does not let users create user namespaces"), UserNamespaceFix)
	}
	err = fmt.Errorf("cannot create the daemon's namespaces: %w", err)
	return fault.WithFix(err, "inside a container, ingot needs it to be privileged")
}

// begin maps the ids of a daemon that has just been created, tells it to begin, and waits for its readiness.
func (p *process) begin(ctx context.Context, mapping idMapping, ready, log *os.File) error {
	if err := mapping.apply(ctx, p.cmd.Process.Pid); err != nil {
		return err
	}
	_, _ = p.stdin.Write([]byte{0})

	_ = ready.SetReadDeadline(time.Now().Add(startTimeout))
	stopWatching := context.AfterFunc(ctx, func() { _ = ready.SetReadDeadline(time.Now()) })
	defer stopWatching()
	var report readiness
	err := json.NewDecoder(ready).Decode(&report)
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case err != nil:
		return fault.WithFix(errors.New("the daemon did not start"), "see "+log.Name()+", and run `ingot doctor`")
	case report.Error != "":
		return fault.WithFix(errors.New("the daemon cannot start: "+report.Error), report.Fix)
	}
	return nil
}
