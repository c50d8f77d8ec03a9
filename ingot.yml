# Ingot's own pipeline. `make self` runs it with no registry.
name: ingot

env:
  CGO_ENABLED: 0
  GOFLAGS: -trimpath -buildvcs=false

x-modules: &modules
  name: download modules
  inputs: [go.mod, go.sum]
  run: go mod download

defaults:
  image: golang:1.26
  inputs: [go.mod, go.sum, "**/*.go", "translate/*.sh", internal/fleet/web, internal/cli/completion, "**/testdata", "!examples"]
  caches:
    modules: /go/pkg/mod
    build: /root/.cache/go-build

jobs:
  build:
    inputs: [go.mod, go.sum, "**/*.go", "translate/*.sh", internal/fleet/web, internal/cli/completion, "!**/*_test.go", "!examples"]
    steps:
      - *modules
      - go build -v -o dist/ingot ./cmd/ingot
    artifacts: dist

  # These follow the build, so that they find its packages compiled.
  vet:
    needs: {job: build, artifacts: false}
    steps:
      - *modules
      - go vet ./...

  test:
    needs: {job: build, artifacts: false}
    steps:
      - *modules
      # Left out are the tests that make namespaces, which a step has no right to
      # do, those that need git, Gitea or PostgreSQL, and those that would make the docs an input.
      - name: unit tests
        run: go test -skip 'IsCurrent|TestGit|TestMirror|TestRealGitea|Test/PostgreSQL|TestSuite/SQLite/(ABackup|Git_)' $(go list ./... | grep -vE '/(integration|jobnet)$')
