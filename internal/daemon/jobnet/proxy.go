package jobnet

import (
	"bufio"
	"io"
	"math"
	"net/http"
	"net/netip"
)

// maxRequestHead bounds how much of one request's line and headers the gateway holds in memory.
const maxRequestHead = 64 << 10

// The numbers of SOCKS 5, from RFC 1928 and RFC 1929.
const (
	socksVersion      = 5
	socksLoginVersion = 1
	socksConnect      = 1
	socksIPv4         = 1
	socksName         = 3
	socksIPv6         = 4
)

// readProxyRequests reads what a client sends to an HTTP or SOCKS proxy, and calls reach with each host that the
// client asks for. It returns false if the client sends anything else, as the connection may then lead anywhere.
func readProxyRequests(client *bufio.Reader, reach func(host string)) (understood bool) {
	first, err := client.Peek(1)
	switch {
	case err != nil:
		// The client has sent nothing.
		return true
	case first[0] == socksVersion:
		host, err := readSOCKSRequest(client)
		if err != nil || host == "" {
			return false
		}
		reach(host)
		return true
	case first[0] >= 'A' && first[0] <= 'Z':
		// An HTTP request starts with its method.
		return readHTTPRequests(client, reach)
	}
	return false
}

// readHTTPRequests is the HTTP part of readProxyRequests. It goes on after a plain request, as the next request on the
// connection may be for another host.
func readHTTPRequests(client io.Reader, reach func(host string)) (understood bool) {
	limited := &io.LimitedReader{R: client}
	requests := bufio.NewReader(limited)
	for {
		limited.N = maxRequestHead
		if _, err := requests.Peek(1); err != nil {
			return true
		}
		request, err := http.ReadRequest(requests)
		if err != nil || request.URL.Host == "" {
			return false
		}
		reach(request.URL.Hostname())
		// After a CONNECT or an upgrade, the rest of the connection belongs to the request's host.
		if request.Method == http.MethodConnect || request.Header.Get("Upgrade") != "" {
			return true
		}
		limited.N = math.MaxInt64
		if _, err := io.Copy(io.Discard, request.Body); err != nil {
			return false
		}
	}
}

// readSOCKSRequest returns the host that a SOCKS client asks for, or "" for a request that is not a connection to
// one host.
func readSOCKSRequest(client *bufio.Reader) (host string, err error) {
	// The greeting is the version and a list of authentication methods.
	if err := skipSOCKSMessage(client, 1); err != nil {
		return "", err
	}
	if next, _ := client.Peek(1); len(next) == 1 && next[0] == socksLoginVersion {
		// A login is its version, a user and a password.
		if err := skipSOCKSMessage(client, 2); err != nil {
			return "", err
		}
	}

	var head [4]byte
	if _, err := io.ReadFull(client, head[:]); err != nil {
		return "", err
	}
	version := head[0]
	command := head[1]
	addressType := head[3]
	if version != socksVersion || command != socksConnect {
		return "", nil
	}
	switch addressType {
	case socksName:
		name, err := readCounted(client)
		return string(name), err
	case socksIPv4:
		var address [4]byte
		_, err := io.ReadFull(client, address[:])
		return netip.AddrFrom4(address).String(), err
	case socksIPv6:
		var address [16]byte
		_, err := io.ReadFull(client, address[:])
		return netip.AddrFrom16(address).String(), err
	}
	return "", nil
}

// skipSOCKSMessage skips a version byte, and the given number of fields that each start with their length.
func skipSOCKSMessage(client *bufio.Reader, fields int) error {
	if _, err := client.ReadByte(); err != nil {
		return err
	}
	for range fields {
		if _, err := readCounted(client); err != nil {
			return err
		}
	}
	return nil
}

// readCounted reads a field whose first byte is its length.
func readCounted(client *bufio.Reader) ([]byte, error) {
	length, err := client.ReadByte()
	if err != nil {
		return nil, err
	}
	field := make([]byte, length)
	_, err = io.ReadFull(client, field)
	return field, err
}
