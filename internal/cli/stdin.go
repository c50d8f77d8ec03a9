package cli

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"golang.org/x/term"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/secret"
)

// readSecret drops the newline after a single line, which echo adds. Several lines are a file, and stay as they are.
func (a *app) readSecret(name string) (string, error) {
	if term.IsTerminal(int(a.stdin.Fd())) {
		_, _ = fmt.Fprintf(a.screen, "value of %s: ", name)
		defer func() { _, _ = fmt.Fprintln(a.screen) }()
		value, err := term.ReadPassword(int(a.stdin.Fd()))
		return string(value), err
	}
	data, err := io.ReadAll(io.LimitReader(transform.NewReader(a.stdin, unicode.BOMOverride(transform.Nop)),
		secret.MaxValue+3))
	if err == nil && !utf8.Valid(data) && len(data) <= secret.MaxValue {
		err = fault.Mistake(errors.New("the value is not text"), "encode it, as with base64, and decode it in the job")
	}
	if line := strings.TrimRight(string(data), "\r\n"); !strings.Contains(line, "\n") {
		return line, err
	}
	return string(data), err
}
