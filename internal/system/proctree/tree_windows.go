package proctree

import (
	"errors"
	"fmt"
	"os/exec"
	"syscall"
	"unsafe"

	"golang.org/x/sys/windows"
)

// tree is a job object. Windows kills its processes when this one dies.
type tree struct {
	job windows.Handle
	// exited gets the exit code of the first process.
	exited chan int
}

func start(cmd *exec.Cmd) (*tree, error) {
	job, err := newJob()
	if err != nil {
		return nil, fmt.Errorf("cannot create a job object: %w", err)
	}
	t := &tree{job: job, exited: make(chan int, 1)}
	// Suspended, it starts no child before it is in the job.
	cmd.SysProcAttr = &syscall.SysProcAttr{CreationFlags: windows.CREATE_SUSPENDED | windows.CREATE_NO_WINDOW}
	if err := cmd.Start(); err != nil {
		t.close()
		return nil, &StartError{err}
	}
	if err := t.admit(uint32(cmd.Process.Pid)); err != nil {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
		t.close()
		return nil, fmt.Errorf("cannot put a process into a job object: %w", err)
	}
	go func() {
		_ = cmd.Wait()
		t.exited <- cmd.ProcessState.ExitCode()
	}()
	return t, nil
}

func newJob() (windows.Handle, error) {
	job, err := windows.CreateJobObject(nil, nil)
	if err != nil {
		return 0, err
	}
	// The call takes its address as a number, so it must not be on a stack, which may move.
	if _, err := windows.SetInformationJobObject(job, windows.JobObjectExtendedLimitInformation, uintptr(unsafe.Pointer(&killOnClose)), uint32(unsafe.Sizeof(killOnClose))); err != nil {
		return 0, errors.Join(err, windows.CloseHandle(job))
	}
	return job, nil
}

var killOnClose = windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION{
	BasicLimitInformation: windows.JOBOBJECT_BASIC_LIMIT_INFORMATION{
		LimitFlags: windows.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE,
	},
}

// admit puts a suspended process into the job, and lets it run.
func (t *tree) admit(pid uint32) error {
	process, err := windows.OpenProcess(windows.PROCESS_SET_QUOTA|windows.PROCESS_TERMINATE, false, pid)
	if err != nil {
		return err
	}
	if err := errors.Join(windows.AssignProcessToJobObject(t.job, process), windows.CloseHandle(process)); err != nil {
		return err
	}
	// os/exec has closed the handle of its thread.
	threads, err := windows.CreateToolhelp32Snapshot(windows.TH32CS_SNAPTHREAD, 0)
	if err != nil {
		return err
	}
	defer func() { _ = windows.CloseHandle(threads) }()
	entry := windows.ThreadEntry32{Size: uint32(unsafe.Sizeof(windows.ThreadEntry32{}))}
	for err = windows.Thread32First(threads, &entry); err == nil; err = windows.Thread32Next(threads, &entry) {
		if entry.OwnerProcessID == pid {
			return resume(entry.ThreadID)
		}
	}
	return err
}

func resume(id uint32) error {
	thread, err := windows.OpenThread(windows.THREAD_SUSPEND_RESUME, false, id)
	if err != nil {
		return err
	}
	_, err = windows.ResumeThread(thread)
	return errors.Join(err, windows.CloseHandle(thread))
}

// accounting is JOBOBJECT_BASIC_ACCOUNTING_INFORMATION.
type accounting struct {
	_      [4]int64
	_, _   uint32
	active uint32
	_      uint32
}

// query is called directly, as only Call keeps the memory behind a uintptr in place.
var query = windows.NewLazySystemDLL("kernel32.dll").NewProc("QueryInformationJobObject")

func (t *tree) empty() bool {
	var info accounting
	ok, _, _ := query.Call(uintptr(t.job), windows.JobObjectBasicAccountingInformation, uintptr(unsafe.Pointer(&info)),
		unsafe.Sizeof(info), 0)
	return ok != 0 && info.active == 0
}

// terminate kills, as Windows has no TERM, and PowerShell takes Ctrl-Break for a call to its debugger.
func (t *tree) terminate() { t.kill() }
func (t *tree) kill()      { _ = windows.TerminateJobObject(t.job, killedCode) }
func (t *tree) close()     { _ = windows.CloseHandle(t.job) }
