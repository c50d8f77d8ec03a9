# Checks, tests and builds a Go program.
name: example-go

# A step that uses the network runs every time, unless it has its own inputs or says `reuse`.
x-modules: &modules {run: go mod download, reuse: 24h}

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
      - *modules
      - go vet ./...
      - go test -coverprofile coverage.out ./...
    reports: {coverage: coverage.out}

  build:
    needs: test
    # Without the tests, so that an edit to one does not build the program again.
    inputs: [go.mod, "**/*.go", "!**/*_test.go"]
    env: {CGO_ENABLED: 0}
    steps:
      - *modules
      - go build -o dist/slug .
    artifacts: dist
