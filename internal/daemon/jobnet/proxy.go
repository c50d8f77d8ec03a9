package jobnet

import (
	"bufio"
	"io"
	"math"
	"net/http"
	"net/netip"
)

// maxRequestHead bounds what the gateway holds of one request.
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

// readProxyRequests calls reach with each host that a client asks a proxy for.
// It is false if the client sends anything else, which may then lead anywhere.
func readProxyRequests(client *bufio.Reader, reach func(host string)) (understood bool) {
	first, err := client.Peek(1)
	switch {
	case err != nil:
		return true
	case first[0] == socksVersion:
		host, err := readSOCKSRequest(client)
		if err != nil || host == "" {
			return false
		}
		reach(host)
		return true
	case first[0] >= 'A' && first[0] <= 'Z':
		return readHTTPRequests(client, reach)
	}
	return false
}

// readHTTPRequests goes on after a plain request, as the next on the same connection may be for another host.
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
		// What follows these belongs to that host.
		if request.Method == http.MethodConnect || request.Header.Get("Upgrade") != "" {
			return true
		}
		limited.N = math.MaxInt64
		if _, err := io.Copy(io.Discard, request.Body); err != nil {
			return false
		}
	}
}

// readSOCKSRequest returns no host for a request that does not connect to just one.
func readSOCKSRequest(client *bufio.Reader) (host string, err error) {
	// The greeting is the version and a list of ways to log in.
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
	kind := head[3]
	if version != socksVersion || command != socksConnect {
		return "", nil
	}
	switch kind {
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

// skipSOCKSMessage passes over a version and some fields.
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
