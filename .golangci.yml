version: "2"

run:
  timeout: 20m

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - errorlint
    - gocritic
    - misspell
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
  settings:
    errcheck:
      exclude-functions:
        # Where a write could be lost, the code checks Close explicitly.
        - (io.Closer).Close
        - (io.ReadCloser).Close
        - (io/fs.File).Close
        - (net.Listener).Close
        - (*os.File).Close
        - (*os.Root).Close
        - (*database/sql.Rows).Close
        - (*debug/elf.File).Close
        - (*github.com/gofrs/flock.Flock).Close
        - os.Remove
  exclusions:
    rules:
      - path: _test\.go
        linters: [unparam]

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/ingot-ci/ingot]
