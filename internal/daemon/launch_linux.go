package daemon

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/home"
)

// The daemon is `ingot daemon serve`, run as PID 1 of PID and mount namespaces
// of its own. However it dies, the kernel then ends its steps and drops their
// mounts. Its launcher talks to it through two pipes: it reads one byte from
// its standard input before it begins, and writes its Readiness to readyFD.
const (
	stageVariable = "INGOT_DAEMON_STAGE"
	// stageUnmapped is a process in a user namespace that has no ids yet.
	stageUnmapped = "unmapped"
	stageMapped   = "mapped"
	// stageRegained is a process that was unmapped, after its second exec.
	stageRegained = "regained"
	// tiedVariable is set for a daemon that ends with its launcher.
	tiedVariable     = "INGOT_DAEMON_TIED"
	settingsVariable = "INGOT_DAEMON_SETTINGS"
	readyFD          = 3
)

// readiness is empty for a daemon that is ready.
type readiness struct {
	Error, Fix string
}

// FindRunc returns the path of runc, or an error that says how to get it.
func FindRunc() (string, error) {
	path, err := exec.LookPath("runc")
	if err == nil {
		return path, nil
	}
	// Debian puts it where only root's PATH looks.
	if path, err := exec.LookPath("/usr/sbin/runc"); err == nil && os.Geteuid() != 0 {
		return path, nil
	}
	return "", fault.WithFix(errors.New("runc is not installed, or not on PATH; ingot runs each step with it"),
		"install it with your package manager, such as `sudo apt-get install runc` or `sudo dnf install runc`")
}

// RuncVersion asks the runc that FindRunc finds.
func RuncVersion(ctx context.Context) (version, path string, err error) {
	path, err = FindRunc()
	if err != nil {
		return "", "", err
	}
	out, err := exec.CommandContext(ctx, path, "--version").Output()
	first, _, _ := strings.Cut(string(out), "\n")
	return strings.TrimPrefix(first, "runc version "), path, err
}

// process is a daemon that has been launched.
type process struct {
	cmd *exec.Cmd
	// lifeline is the daemon's standard input.
	lifeline io.WriteCloser
}

// launch starts the daemon and waits until it is ready.
func launch(ctx context.Context, h home.Home, log *os.File, tied bool, settings Settings) (*process, error) {
	cmd, err := command(h, tied, settings)
	if err != nil {
		return nil, err
	}
	mapping, err := findMapping()
	if err != nil {
		return nil, err
	}
	stage := stageMapped
	if mapping != nil {
		stage = stageUnmapped
		cmd.SysProcAttr.Cloneflags |= syscall.CLONE_NEWUSER
	}
	cmd.Env = append(cmd.Env, stageVariable+"="+stage)

	ready, readyEnd, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer ready.Close()
	cmd.Stderr = log
	cmd.ExtraFiles = []*os.File{readyEnd}
	p := &process{cmd: cmd}
	p.lifeline, err = cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	// The daemon would keep a pipe that this command inherited open for ever.
	_ = unix.CloseRange(3, math.MaxUint32, unix.CLOSE_RANGE_CLOEXEC)
	err = cmd.Start()
	_ = readyEnd.Close()
	if err != nil {
		return nil, namespaceError(err, mapping != nil)
	}
	if mapping != nil {
		err = mapping.apply(ctx, cmd.Process.Pid)
	}
	if err == nil {
		_, _ = p.lifeline.Write([]byte{0})
		err = awaitReady(ctx, ready, log)
	}
	if err != nil {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
		return nil, err
	}
	return p, nil
}

func command(h home.Home, tied bool, settings Settings) (*exec.Cmd, error) {
	config, err := h.Config()
	if err != nil {
		return nil, err
	}
	settings.Offer = Offer{
		Capabilities: config.Capabilities,
		Slots:        config.Parallel,
		Privileged:   config.AllowPrivileged,
	}
	settings.DiskBudget = config.DiskBudget
	settings.HostLoopback = config.HostLoopback
	told, _ := json.Marshal(settings)
	runc, err := FindRunc()
	if err != nil {
		return nil, err
	}
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(self, "daemon", "serve")
	cmd.Dir = "/"
	// Nothing else is inherited: the caller's environment may hold secrets.
	cmd.Env = []string{
		"INGOT_HOME=" + h.Dir, "PATH=" + os.Getenv("PATH"), RuncVariable + "=" + runc,
		settingsVariable + "=" + string(told),
	}
	// The log of an image build is the one that goes through BuildKit.
	cmd.Env = append(cmd.Env, "BUILDKIT_STEP_LOG_MAX_SIZE=268435456", "BUILDKIT_STEP_LOG_MAX_SPEED=-1")
	// Only a binary that was built with the race detector reads it.
	if options, set := os.LookupEnv("GORACE"); set {
		cmd.Env = append(cmd.Env, "GORACE="+options)
	}
	if tied {
		cmd.Env = append(cmd.Env, tiedVariable+"=1")
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Cloneflags: syscall.CLONE_NEWPID | syscall.CLONE_NEWNS}
	return cmd, nil
}

// RuncVariable tells the daemon which runc its launcher found.
const RuncVariable = "INGOT_DAEMON_RUNC"

func namespaceError(err error, rootless bool) error {
	// ENOSPC means here that no more namespaces are allowed, so it is not wrapped.
	if rootless {
		return fault.WithFix(errors.New("this system does not let users create user namespaces"), UserNamespaceFix)
	}
	return fault.WithFix(fmt.Errorf("cannot create the daemon's namespaces: %w", err),
		"inside a container, ingot needs it to be privileged")
}

func awaitReady(ctx context.Context, ready, log *os.File) error {
	_ = ready.SetReadDeadline(time.Now().Add(2 * patience))
	defer context.AfterFunc(ctx, func() { _ = ready.SetReadDeadline(time.Now()) })()
	var answer readiness
	switch err := json.NewDecoder(ready).Decode(&answer); {
	case ctx.Err() != nil:
		return ctx.Err()
	case err != nil:
		return fault.WithFix(errors.New("the daemon did not start"), "see "+log.Name()+", and run `ingot doctor`")
	case answer.Error != "":
		return fault.WithFix(errors.New("the daemon cannot start: "+answer.Error), answer.Fix)
	}
	return nil
}

func startInBackground(ctx context.Context, h home.Home) error {
	log, err := os.OpenFile(FilesOf(h).Log(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	p, err := launch(ctx, h, log, false, Settings{})
	if err != nil {
		return err
	}
	// Collects the daemon if it ends before this command does.
	go func() { _ = p.cmd.Wait() }()
	return nil
}

// Serve runs the daemon in the foreground until it stops or the context ends.
// It calls ready once clients can connect.
func Serve(ctx context.Context, h home.Home, public bool, ready func()) error {
	files := FilesOf(h)
	if err := files.Create(); err != nil {
		return err
	}
	if status, err := StatusOf(ctx, h); err == nil {
		return fault.Mistake(fmt.Errorf("this home's daemon is already running, as process %d", status.PID),
			"end it with `ingot daemon stop`")
	}
	p, err := launch(ctx, h, os.Stderr, true, Settings{Proxies: OwnProxies(), Public: public})
	if err != nil {
		return err
	}
	ready()
	defer context.AfterFunc(ctx, func() { _ = p.lifeline.Close() })()
	if err := p.cmd.Wait(); err != nil {
		// Its steps may have left secrets in their files.
		return errors.Join(fmt.Errorf("the daemon ended: %w", err), sweep(ctx, h))
	}
	return nil
}

func peerOf(socket net.Conn) (pid int) {
	if raw, err := socket.(*net.UnixConn).SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			if peer, err := unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED); err == nil {
				pid = int(peer.Pid)
			}
		})
	}
	return pid
}

func allocate(file *os.File, size int64) error { return unix.Fallocate(int(file.Fd()), 0, 0, size) }
