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

// A job with side effects that has begun is not given to another agent, so a failure to set it up must come earlier.
func TestAJobThatCannotBeSetUpHasNotBegun(t *testing.T) {
	var began, lost atomic.Bool
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var request struct {
			api.Progress
			api.Completion
		}
		_ = json.NewDecoder(r.Body).Decode(&request)
		began.CompareAndSwap(false, request.Begin)
		lost.CompareAndSwap(false, request.Outcome.Status == job.Lost)

		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, "{}")
	}))
	defer server.Close()

	key, err := signing.New()
	if err != nil {
		t.Fatal(err)
	}
	// The job's folder cannot be made, as its parent is a file.
	file := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(file, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	spec := &job.Spec{Name: "deploy", Sandbox: job.Sandbox{Host: true}}
	config := workerConfig{
		Assignment: api.Assignment{Lease: time.Minute, Task: api.Task{Spec: specjson.Spec{Spec: spec}}},
		Servers:    server.URL,
		Key:        key.Marshal(),
		Home:       home.At(t.TempDir()),
		Folder:     filepath.Join(file, "folder"),
	}

	input, listenerEnd := io.Pipe()
	defer func() { _ = listenerEnd.Close() }()
	go func() { _ = json.NewEncoder(listenerEnd).Encode(config) }()

	err = Work(t.Context(), input, t.Output())
	if !errors.Is(err, ErrBrokeDown) || !lost.Load() || began.Load() {
		t.Errorf("the worker has ended with %v; lost: %t, begun: %t", err, lost.Load(), began.Load())
	}
}
