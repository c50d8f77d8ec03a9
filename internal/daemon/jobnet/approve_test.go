package jobnet

import (
	"context"
	"io"
	"net"
	"testing"
	"time"

	"github.com/ingot-ci/ingot/job"
)

func TestAProxyGetsNoRequestForAHostThatIsNotApproved(t *testing.T) {
	requireIsolation(t)
	received := make(chan string, 1)
	proxy := host.serveTCP(t, anyPort(outside), func(conn *net.TCPConn) {
		request, _ := io.ReadAll(conn)
		received <- string(request)
	})
	n := newNetwork(t, Policy{
		Outbound: true,
		Proxies:  []Endpoint{{outside.String(), proxy.Port()}},
		Approve:  func(_ context.Context, host job.Host) bool { return host == "approved.test" },
	})

	for name, wantRequest := range map[string]bool{"approved.test": true, "refused.test": false} {
		conn := steps(n).connect(t, overTCP, proxy)
		_, err := io.WriteString(conn, "CONNECT "+name+":443 HTTP/1.1\r\n\r\n")
		check(t, err)
		_ = conn.(*net.TCPConn).CloseWrite()
		if request := <-received; (request != "") != wantRequest {
			t.Errorf("for %s, the proxy got %q", name, request)
		}
	}
}

func TestADatagramWaitsForApproval(t *testing.T) {
	requireIsolation(t)
	received := make(chan struct{}, 1)
	server := serveUDP(t, anyPort(outside), func(datagram []byte) []byte {
		received <- struct{}{}
		return datagram
	})
	answers := make(chan bool)
	n := newNetwork(t, Policy{Outbound: true, Approve: func(context.Context, job.Host) bool { return <-answers }})

	_, err := io.WriteString(steps(n).connect(t, overUDP, server), "deploy")
	check(t, err)
	select {
	case <-received:
		t.Error("the datagram has not waited")
		close(answers)
	case <-time.After(20 * time.Millisecond):
		answers <- true
		<-received
	}
}
