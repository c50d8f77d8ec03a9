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
	// guardVariable holds the guard's process id, for the process that it guards.
	guardVariable = "INGOT_GUARD"
	guardGone     = syscall.SIGUSR2
)

// Guard keeps the processes of Run from outliving a caller that gets KILL. Call
// it first of all, before any input is read.
//
// It starts the program again, with the same arguments and open files. There it
// returns at once, and that process does the work. The first process stays as
// its guard and passes on TERM, INT and HUP. Whichever of the two dies, the
// other kills all descendants. In the guard, done is true when the work has
// ended, and the caller is to exit with the code.
func Guard() (code int, done bool, err error) {
	if guard, guarded := os.LookupEnv(guardVariable); guarded {
		dieWith(guard)
		return 0, false, os.Unsetenv(guardVariable)
	}
	// The signal comes when the parent's thread ends, and not its process.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	signals := make(chan os.Signal, 4)
	signal.Notify(signals, syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP)
	defer signal.Stop(signals)
	t, err := start(&exec.Cmd{
		// This is the same program even after an upgrade has replaced its file.
		Path: "/proc/self/exe", Args: os.Args, Env: append(os.Environ(), guardVariable+"="+strconv.Itoa(os.Getpid())),
		Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr, SysProcAttr: &syscall.SysProcAttr{Pdeathsig: guardGone},
	})
	if err != nil {
		return 0, false, err
	}
	defer t.close()
	for {
		select {
		case sig := <-signals:
			_ = t.first.Signal(sig)
		case code := <-t.exited:
			t.killAll()
			return code, true, nil
		}
	}
}

// dieWith ends this process and its descendants once the guard is no longer its parent.
func dieWith(guard string) {
	gone := make(chan os.Signal, 1)
	signal.Notify(gone, guardGone)
	go func() {
		for strconv.Itoa(os.Getppid()) == guard {
			<-gone
		}
		alive.Lock()
		(&tree{first: &os.Process{}}).killAll()
		os.Exit(killedCode)
	}()
}
