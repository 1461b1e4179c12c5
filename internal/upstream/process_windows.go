package upstream

import (
	"errors"
	"os/exec"
	"syscall"
	"unsafe"

	"golang.org/x/sys/windows"
)

// A reaper puts each process in a job, which Windows ends when the daemon's
// handle to it closes.
type reaper struct{}

type processGroup struct{ job windows.Handle }

func (*reaper) start(cmd *exec.Cmd) (processGroup, error) {
	job, err := windows.CreateJobObject(nil, nil)
	if err != nil {
		return processGroup{}, err
	}
	var limits windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION
	limits.BasicLimitInformation.LimitFlags = windows.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
	_, err = windows.SetInformationJobObject(job, windows.JobObjectExtendedLimitInformation,
		uintptr(unsafe.Pointer(&limits)), uint32(unsafe.Sizeof(limits)))
	if err == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{CreationFlags: windows.CREATE_NEW_PROCESS_GROUP | windows.CREATE_NO_WINDOW}
		err = cmd.Start()
	}
	if err != nil {
		return processGroup{}, errors.Join(err, windows.CloseHandle(job))
	}
	// This fails only if the process has exited, which its reader will find.
	_ = cmd.Process.WithHandle(func(process uintptr) { _ = windows.AssignProcessToJobObject(job, windows.Handle(process)) })
	return processGroup{job: job}, nil
}

func (*reaper) close() {}

func (g processGroup) terminate() { _ = windows.TerminateJobObject(g.job, 1) }
func (g processGroup) kill()      { _ = windows.CloseHandle(g.job) }

// Windows pipes cannot be written without waiting, or measured from this end.

func tryWrite(syscall.RawConn, []byte) (int, error) { return 0, nil }
func unreadBytes(syscall.RawConn) int               { return 0 }
