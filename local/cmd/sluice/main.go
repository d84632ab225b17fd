// Command sluice scores a stream with a model and stores every prediction in
// PostgreSQL exactly once.
package main

import (
	"os"

	"github.com/sluice-ml/sluice/local/cli"
)

func main() { os.Exit(cli.Main(os.Args[1:], os.Stdin, os.Stdout, os.Stderr)) }
