package runner_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/ingot-ci/ingot/engine/runner"
	"github.com/ingot-ci/ingot/engine/sandbox/host"
	"github.com/ingot-ci/ingot/internal/store/cas"
	"github.com/ingot-ci/ingot/job"
)

// One job executes without a pipeline or an engine. It needs a Spec, a store for its logs, and a sandbox. A sandbox
// with containers comes from package selector, and also needs the Runner's Cache.
func ExampleRunner_Execute() {
	dir, err := os.MkdirTemp("", "example-")
	if err != nil {
		panic(err)
	}
	defer func() { _ = os.RemoveAll(dir) }()
	blobs, err := cas.Open(filepath.Join(dir, "store"))
	if err != nil {
		panic(err)
	}

	spec := &job.Spec{
		Name:    "greet",
		Sandbox: job.Sandbox{Host: true},
		Timeout: time.Minute,
		Steps: []job.Step{
			{Name: "choose", Run: `echo NAME=world >>"$INGOT_ENV"`},
			{Name: "print", Run: `echo "hello, $NAME"`},
		},
	}
	printOutput := func(event job.Event) {
		if output, ok := event.(job.Output); ok {
			fmt.Print(string(output.Data))
		}
	}
	r := runner.Runner{Blobs: blobs, Events: printOutput}
	outcome, err := r.Execute(context.Background(), runner.Task{Spec: spec, Sandbox: host.New(dir)})
	fmt.Println(outcome.Status, err)
	// Output:
	// hello, world
	// passed <nil>
}
