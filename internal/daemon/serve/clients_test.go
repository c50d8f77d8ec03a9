package serve

import (
	"os"
	"testing"

	"github.com/ingot-ci/ingot/internal/daemon"
)

func TestWhenADaemonServesAndWhenItMakesWay(t *testing.T) {
	var (
		sameBuild     = daemon.AttachRequest{Build: "this"}
		otherBuild    = daemon.AttachRequest{Build: "other"}
		remote        = daemon.AttachRequest{Protocol: daemon.Protocol}
		otherProtocol = daemon.AttachRequest{Protocol: daemon.Protocol + 1}
	)
	for name, test := range map[string]struct {
		attached     int
		stopping     bool
		request      daemon.AttachRequest
		wantAccepted bool
		wantStopping bool
	}{
		"its own build":             {request: sameBuild, wantAccepted: true},
		"another build, while idle": {request: otherBuild, wantStopping: true},
		"another build, while busy": {request: otherBuild, attached: 1},
		"a remote client":           {request: remote, wantAccepted: true},
		"another protocol":          {request: otherProtocol},
		"while stopping":            {request: sameBuild, stopping: true, wantStopping: true},
	} {
		state := &clients{build: "this", attached: test.attached, stopping: test.stopping}
		reply := state.admit(test.request)
		if reply.Accepted != test.wantAccepted || reply.Stopping != test.wantStopping {
			t.Errorf("%s: accepted is %t, and stopping is %t", name, reply.Accepted, reply.Stopping)
		}
	}
}

func TestADaemonIsReplacedOnceItsLastClientHasLeft(t *testing.T) {
	state := &clients{build: "this"}
	state.admit(daemon.AttachRequest{Build: "this"})
	state.admit(daemon.AttachRequest{Protocol: daemon.Protocol})
	for range 2 {
		if state.admit(daemon.AttachRequest{Build: "other"}).Stopping {
			t.Fatalf("it stops with %d clients", state.count())
		}
		state.leave()
	}
	if !state.admit(daemon.AttachRequest{Build: "other"}).Stopping {
		t.Error("it stays although it is idle")
	}
}

func TestADaemonLeavesItsSuccessorsSocketAlone(t *testing.T) {
	files := daemon.Files{Dir: t.TempDir()}
	var sockets []*socket
	for range 2 {
		created, err := listen(files)
		if err != nil {
			t.Fatal(err)
		}
		defer func() { _ = created.listener.Close() }()
		sockets = append(sockets, created)
	}

	sockets[0].remove()
	if sockets[0].exists() || !sockets[1].exists() {
		t.Error("the first daemon takes the second's socket for its own")
	}
	sockets[1].remove()
	if _, err := os.Stat(files.Socket()); err == nil {
		t.Error("the socket is still there")
	}
}
