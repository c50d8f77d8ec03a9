package pipeline_test

import (
	"fmt"

	"github.com/ingot-ci/ingot/pipeline"
)

func Example() {
	plan, problems := pipeline.Load(pipeline.Source{Name: "ingot.yml", Data: []byte(`
defaults: {image: "golang:1.26"}
jobs:
  test:
    if: changed("**/*.go") && !git.dirty
    run: go test ./...
  release:
    if: git.tag != ""
    needs: test
    run: make release
`)})
	if problems.Errors() > 0 {
		fmt.Println(problems)
		return
	}
	jobs, problems, err := plan.Bind(&pipeline.Run{Event: pipeline.Event{Name: "push"}})
	if err != nil || problems.Errors() > 0 {
		fmt.Println(problems, err)
		return
	}
	for _, job := range jobs {
		fmt.Printf("%s at %s, skipped: %t\n", job.Name, job.Pos, job.Skip != "")
	}
	// Output:
	// test at ingot.yml:4:3, skipped: false
	// release at ingot.yml:7:3, skipped: true
}
