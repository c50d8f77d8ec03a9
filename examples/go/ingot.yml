# Checks, tests and builds a Go program.
name: example-go

defaults:
  image: golang:1.26
  # An edit to any other file runs nothing. Add go.sum with the first dependency.
  inputs: [go.mod, "**/*.go"]
  # When a job does run, Go downloads and compiles only what has changed.
  caches:
    modules: /go/pkg/mod
    build: /root/.cache/go-build

jobs:
  test:
    steps:
      - name: format
        run: gofmt -d .
      - go vet ./...
      - go test -coverprofile coverage.out ./...
    reports: {coverage: coverage.out}

  build:
    needs: test
    # Without the tests, so that an edit to one does not build the program again.
    inputs: [go.mod, "**/*.go", "!**/*_test.go"]
    env: {CGO_ENABLED: 0}
    run: go build -o dist/slug .
    artifacts: dist
