# yaml-language-server: $schema=ingot.schema.json
# `ingot run` runs the jobs whose files have changed, and `ingot plan` says why.
jobs:
  go:
    image: golang:1.25
    # These folders stay warm from run to run.
    caches: {go-build: /root/.cache/go-build, go-modules: /go/pkg/mod}
    steps:
      - run: go mod download
        # A step that uses the network runs every time, unless it says how long it may be reused.
        reuse: 24h
      - go vet $(go list -m -f '{{.Path}}/...')
      - go test -coverprofile coverage.out $(go list -m -f '{{.Path}}/...')
    reports: {coverage: coverage.out}
