package images

import (
	"reflect"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"
)

var sampleLock = "# Written by `ingot lock`. Commit it; `ingot lock --update` moves the pins.\n" +
	"version: 1\nplatform: linux/arm64\nimages:\n" +
	"  alpine:latest: " + digest.FromString("a").String() + "\n" +
	"  registry.example.com:5000/team/go:1.20: " + digest.FromString("b").String() + "\n"

func TestLockReadsBackHoweverItIsSaved(t *testing.T) {
	for _, text := range []string{
		sampleLock, "\uFEFF" + strings.ReplaceAll(sampleLock, "\n", "\r\n"),
		strings.Replace(sampleLock, "alpine:latest", `"docker.io/library/alpine"`, 1),
		strings.Replace(sampleLock, "version: 1", `"version": "1"`, 1),
	} {
		lock, err := ParseLock("ingot.lock", []byte(text))
		if err != nil {
			t.Fatal(err)
		}
		if got := string(lock.Marshal()); got != sampleLock {
			t.Errorf("%q is written back as\n%s", text, got)
		}
	}
}

func TestBadLocks(t *testing.T) {
	for want, text := range map[string]string{
		"needs a newer ingot":   "version: 2\nfuture: true",
		"merge conflict":        sampleLock + "<<<<<<< HEAD\n",
		"second YAML document":  sampleLock + "---\n" + sampleLock,
		"is empty":              "",
		"lacks the line":        "images: {}",
		"ingot.lock:7:8: \"x\"": sampleLock + "  a:1: x\n",
		"two digests":           sampleLock + "  alpine: " + digest.FromString("c").String(),
		"field imgaes":          "version: 1\nimgaes: {}",
	} {
		if _, err := ParseLock("ingot.lock", []byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
}

func FuzzParseLock(f *testing.F) {
	f.Add(sampleLock)
	f.Fuzz(func(t *testing.T, text string) {
		lock, err := ParseLock("ingot.lock", []byte(text))
		if err != nil {
			return
		}
		if again, err := ParseLock("ingot.lock", lock.Marshal()); err != nil || !reflect.DeepEqual(again, lock) {
			t.Errorf("%s reads back as %+v, %v", lock.Marshal(), again, err)
		}
	})
}
