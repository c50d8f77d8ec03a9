package serve

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestTheLogLevelsOff(t *testing.T) {
	name := filepath.Join(t.TempDir(), "daemon.log")
	stream, err := os.Create(name)
	if err != nil {
		t.Fatal(err)
	}
	defer stream.Close()
	log := &rotatingLog{name: name, stream: stream}
	filler := strings.Repeat("x", maxLog)
	for _, text := range []string{"first" + filler, "second" + filler, "third\n"} {
		if _, err := log.Write([]byte(text)); err != nil {
			t.Fatal(err)
		}
	}
	_, _ = stream.WriteString("panic\n")
	for file, want := range map[string]string{name: "third\npanic\n", name + ".old": "second" + filler} {
		if got, err := os.ReadFile(file); string(got) != want {
			t.Errorf("%s holds %.20q, want %.20q: %v", file, got, want, err)
		}
	}

	// A daemon in the foreground writes to a file of its user's.
	log = &rotatingLog{name: name + ".old", stream: stream}
	_, _ = log.Write([]byte(filler))
	_, _ = log.Write([]byte("end"))
	if got, _ := os.ReadFile(name); string(got) != "third\npanic\n"+filler+"end" {
		t.Errorf("another file was rotated, and holds %d bytes", len(got))
	}
}
