# Ingot's own pipeline. `make self` runs it with no registry.
name: ingot

env:
  CGO_ENABLED: 0
  GOFLAGS: -trimpath -buildvcs=false

x-modules: &modules
  name: download modules
  inputs: [go.mod, go.sum]
  run: go mod download

# The Go files, and the files that they embed.
x-code: &code
  - go.mod
  - go.sum
  - "**/*.go"
  - translate/*.sh
  - internal/cli/completion
  - internal/fleet/database/migrations
  - internal/fleet/web

defaults:
  image: golang:1.26
  inputs: [*code, "**/testdata", "!examples"]
  caches:
    modules: /go/pkg/mod
    build: /root/.cache/go-build

jobs:
  build:
    inputs: [*code, "!**/*_test.go", "!examples"]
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
      # -short leaves out the tests that need Gitea or PostgreSQL. The other tests that are left out either make
      # namespaces, which a step has no right to do, or would make the docs an input.
      - name: unit tests
        run: go test -short -skip IsCurrent $(go list ./... | grep -vE '/(integration|jobnet|conventions)$')
