package proctree

import (
	"errors"
	"fmt"
	"os/exec"
	"syscall"
	"unsafe"

	"golang.org/x/sys/windows"
)

// tree is a Windows job object, which holds a command and its descendants. Windows kills them if this process dies.
type tree struct {
	job windows.Handle
	// exited gets the exit code of the first process.
	exited chan int
}

// startTree starts a command as the first process of a tree. The caller closes the tree.
func startTree(cmd *exec.Cmd) (*tree, error) {
	job, err := newJobObject()
	if err != nil {
		return nil, fmt.Errorf("cannot create a job object: %w", err)
	}
	t := &tree{job: job, exited: make(chan int, 1)}

	// The process starts suspended, so that it cannot start a child before it is in the job object.
	cmd.SysProcAttr = &syscall.SysProcAttr{CreationFlags: windows.CREATE_SUSPENDED | windows.CREATE_NO_WINDOW}
	if err := cmd.Start(); err != nil {
		t.close()
		return nil, &StartError{Err: err}
	}
	if err := t.assignAndResume(uint32(cmd.Process.Pid)); err != nil {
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

// newJobObject creates a job object whose processes are killed when its last handle is closed.
func newJobObject() (windows.Handle, error) {
	job, err := windows.CreateJobObject(nil, nil)
	if err != nil {
		return 0, err
	}
	_, err = windows.SetInformationJobObject(
		job,
		windows.JobObjectExtendedLimitInformation,
		uintptr(unsafe.Pointer(&killOnClose)),
		uint32(unsafe.Sizeof(killOnClose)),
	)
	if err != nil {
		return 0, errors.Join(err, windows.CloseHandle(job))
	}
	return job, nil
}

// killOnClose is a global variable because SetInformationJobObject takes its address as a number. A local variable
// could be on the stack, which may move.
var killOnClose = windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION{
	BasicLimitInformation: windows.JOBOBJECT_BASIC_LIMIT_INFORMATION{
		LimitFlags: windows.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE,
	},
}

// assignAndResume puts a suspended process into the job object, and lets it run.
func (t *tree) assignAndResume(pid uint32) error {
	process, err := windows.OpenProcess(windows.PROCESS_SET_QUOTA|windows.PROCESS_TERMINATE, false, pid)
	if err != nil {
		return err
	}
	assignErr := windows.AssignProcessToJobObject(t.job, process)
	closeErr := windows.CloseHandle(process)
	if err := errors.Join(assignErr, closeErr); err != nil {
		return err
	}

	threadID, err := findThread(pid)
	if err != nil {
		return err
	}
	return resumeThread(threadID)
}

// findThread returns the ID of a thread of a process. It has to search all threads of the machine, since os/exec
// closes the handle of a new process's thread.
func findThread(pid uint32) (threadID uint32, err error) {
	snapshot, err := windows.CreateToolhelp32Snapshot(windows.TH32CS_SNAPTHREAD, 0)
	if err != nil {
		return 0, err
	}
	defer func() { _ = windows.CloseHandle(snapshot) }()

	entry := windows.ThreadEntry32{Size: uint32(unsafe.Sizeof(windows.ThreadEntry32{}))}
	err = windows.Thread32First(snapshot, &entry)
	for err == nil {
		if entry.OwnerProcessID == pid {
			return entry.ThreadID, nil
		}
		err = windows.Thread32Next(snapshot, &entry)
	}
	return 0, err
}

func resumeThread(id uint32) error {
	thread, err := windows.OpenThread(windows.THREAD_SUSPEND_RESUME, false, id)
	if err != nil {
		return err
	}
	_, err = windows.ResumeThread(thread)
	return errors.Join(err, windows.CloseHandle(thread))
}

// accounting is the structure JOBOBJECT_BASIC_ACCOUNTING_INFORMATION, with a name for the one field that is read.
type accounting struct {
	_               [4]int64
	_, _            uint32
	activeProcesses uint32
	_               uint32
}

// queryJobObject is used in place of the wrapper in package windows, since only the method Call keeps the memory
// behind a uintptr in place.
var queryJobObject = windows.NewLazySystemDLL("kernel32.dll").NewProc("QueryInformationJobObject")

// isEmpty reports whether no process of the job object is alive.
func (t *tree) isEmpty() bool {
	var info accounting
	ok, _, _ := queryJobObject.Call(
		uintptr(t.job),
		windows.JobObjectBasicAccountingInformation,
		uintptr(unsafe.Pointer(&info)),
		unsafe.Sizeof(info),
		0,
	)
	return ok != 0 && info.activeProcesses == 0
}

// terminate kills the processes at once. Windows has no TERM, and PowerShell takes Ctrl-Break for a call to its
// debugger.
func (t *tree) terminate() { t.kill() }
func (t *tree) kill()      { _ = windows.TerminateJobObject(t.job, killedCode) }
func (t *tree) close()     { _ = windows.CloseHandle(t.job) }
