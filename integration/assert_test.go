package integration

import (
	"strings"
	"testing"
	"time"
)

// hangTimeout is far longer than anything should take. Its only purpose is to turn a hang into a failure.
const hangTimeout = 2 * time.Minute

// eventually calls check until that returns nil. After hangTimeout, it fails the test with the latest error.
func eventually(t testing.TB, check func() error) {
	t.Helper()
	deadline := time.Now().Add(hangTimeout)
	for {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatal(err)
		}
		time.Sleep(5 * time.Millisecond)
	}
}

// must ends the test if there is an error.
func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// requireText ends the test unless the text holds each of the wanted parts. A part that starts with "!" must be
// absent instead.
func requireText(t testing.TB, text string, wanted ...string) {
	t.Helper()
	for _, part := range wanted {
		part, unwanted := strings.CutPrefix(part, "!")
		if strings.Contains(text, part) == unwanted {
			t.Fatalf("it is %t that %q is in:\n%s", unwanted, part, text)
		}
	}
}
