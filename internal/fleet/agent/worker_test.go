package agent

import (
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ingot-ci/ingot/internal/fleet/api"
	"github.com/ingot-ci/ingot/internal/fleet/specjson"
	"github.com/ingot-ci/ingot/internal/home"
	"github.com/ingot-ci/ingot/internal/keys/signing"
	"github.com/ingot-ci/ingot/job"
)

// A job with side effects that has begun is not given to another agent.
func TestAJobThatCannotBeSetUpHasNotBegun(t *testing.T) {
	var began, lost atomic.Bool
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var said struct {
			api.Progress
			api.Completion
		}
		_ = json.NewDecoder(r.Body).Decode(&said)
		began.CompareAndSwap(false, said.Begin)
		lost.CompareAndSwap(false, said.Outcome.Status == job.Lost)
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, "{}")
	}))
	defer server.Close()

	spec := &job.Spec{Name: "deploy"}
	spec.Sandbox.Host = true
	file := filepath.Join(t.TempDir(), "file")
	key, err := signing.New()
	err = errors.Join(err, os.WriteFile(file, nil, 0o600))
	if err != nil {
		t.Fatal(err)
	}
	brief := briefing{
		Assignment: api.Assignment{Lease: time.Minute, Task: api.Task{Spec: specjson.Spec{Spec: spec}}},
		Servers:    server.URL, Key: key.Marshal(), Home: home.At(t.TempDir()), Folder: filepath.Join(file, "folder"),
	}
	input, listener := io.Pipe()
	defer func() { _ = listener.Close() }()
	go func() { _ = json.NewEncoder(listener).Encode(brief) }()
	if err := Work(t.Context(), input, t.Output()); !errors.Is(err, ErrBrokeDown) || !lost.Load() || began.Load() {
		t.Errorf("the worker has ended with %v; lost: %t, begun: %t", err, lost.Load(), began.Load())
	}
}
