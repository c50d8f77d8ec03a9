package daemon

import (
	"net"
	"strconv"
	"strings"
	"sync/atomic"
)

// connectionError is the failure of the first call on a connection to a remote daemon.
type connectionError struct {
	message string
	// cause is the error with which reading from the connection failed, or nil. gRPC keeps only its text.
	cause error
}

func (e *connectionError) Error() string { return e.message }
func (e *connectionError) Unwrap() error { return e.cause }

// readErrorRecorder is a connection that remembers why reading from it failed. In TLS 1.3, for one, a client learns
// only at its first read that the server has refused its certificate.
type readErrorRecorder struct {
	net.Conn
	first atomic.Pointer[error]
}

func (r *readErrorRecorder) Read(p []byte) (int, error) {
	n, err := r.Conn.Read(p)
	if err != nil {
		r.first.CompareAndSwap(nil, new(err))
	}
	return n, err
}

// firstError returns nil if no read has failed.
func (r *readErrorRecorder) firstError() error {
	if err := r.first.Load(); err != nil {
		return *err
	}
	return nil
}

// shortenConnectionMessage removes the words that gRPC puts around the error of a connection. If the connection is a
// program such as ssh, it returns only what the program wrote to its standard error. Both libraries give only text.
func shortenConnectionMessage(message string) string {
	if quoted, found := strings.CutPrefix(message, "connection error: desc = "); found {
		message, _ = strconv.Unquote(quoted)
	}
	_, stderr, _ := strings.Cut(message, "stderr=")
	if words := strings.Fields(stderr); len(words) > 0 {
		return strings.Join(words, " ")
	}
	return strings.TrimPrefix(message, "error reading server preface: ")
}
