package proctree

import (
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"strconv"
	"syscall"
)

const (
	// guardVariable gives the worker the process ID of its guard.
	guardVariable = "INGOT_GUARD"
	// guardDiedSignal is what the kernel sends to the worker when its guard dies.
	guardDiedSignal = syscall.SIGUSR2
)

// Guard keeps the processes of Run from outliving a caller that gets KILL. Call it first of all, before any input is
// read.
//
// Guard starts the program a second time, with the same arguments and standard streams. In that second process, the
// worker, Guard returns at once with done set to false, and the caller does its work. The first process stays as the
// guard, and passes TERM, INT and HUP on to the worker. If either process dies, the other kills all its descendants.
// In the guard, Guard returns with done set to true once the worker has ended, and the caller is to exit with the code.
func Guard() (code int, done bool, err error) {
	if guardPID, isWorker := os.LookupEnv(guardVariable); isWorker {
		dieWithGuard(guardPID)
		return 0, false, os.Unsetenv(guardVariable)
	}

	// The kernel sends guardDiedSignal when the thread that started the worker ends, even if its process lives on.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()

	signals := make(chan os.Signal, 4)
	signal.Notify(signals, syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP)
	defer signal.Stop(signals)

	worker, err := startTree(&exec.Cmd{
		// This path leads to the running program even after an upgrade has replaced its file.
		Path:        "/proc/self/exe",
		Args:        os.Args,
		Env:         append(os.Environ(), guardVariable+"="+strconv.Itoa(os.Getpid())),
		Stdin:       os.Stdin,
		Stdout:      os.Stdout,
		Stderr:      os.Stderr,
		SysProcAttr: &syscall.SysProcAttr{Pdeathsig: guardDiedSignal},
	})
	if err != nil {
		return 0, false, err
	}
	defer worker.close()

	for {
		select {
		case sig := <-signals:
			_ = worker.first.Signal(sig)
		case code := <-worker.exited:
			worker.killAll()
			return code, true, nil
		}
	}
}

// dieWithGuard arranges that this process kills its descendants and exits, once the guard is no longer its parent.
func dieWithGuard(guardPID string) {
	guardDied := make(chan os.Signal, 1)
	signal.Notify(guardDied, guardDiedSignal)
	go func() {
		// The parent's ID decides, since the guard may have died already, and others can send the signal too.
		for strconv.Itoa(os.Getppid()) == guardPID {
			<-guardDied
		}
		lifecycle.Lock()
		descendants := &tree{first: &os.Process{}}
		descendants.killAll()
		os.Exit(killedCode)
	}()
}
