package queue

import (
	"io/fs"
	"syscall"
	"testing"
)

func TestAnAgentsWordsTellOfItsFullDisk(t *testing.T) {
	full := &fs.PathError{Op: "write", Path: "spool", Err: syscall.ENOSPC}
	if why := leaseEnd("has failed: " + full.Error()); !why.tellsOfFullDisk() {
		t.Errorf("%q is not taken for a full disk", why)
	}
	if why := leaseEnd("has stopped answering"); why.tellsOfFullDisk() {
		t.Errorf("%q is taken for a full disk", why)
	}
}
