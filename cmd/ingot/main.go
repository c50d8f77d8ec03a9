// Command ingot runs CI pipelines on an embedded BuildKit.
package main

import (
	"os"

	"github.com/ingot-ci/ingot/internal/cli"
)

func main() {
	os.Exit(cli.Main(os.Args, os.Stdin, os.Stdout, os.Stderr))
}
