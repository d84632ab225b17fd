// Pack is `make lambda`. It writes the package, and beside it the template's
// parameters that follow from the pipeline.
package main

import (
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/alecthomas/kong"

	"github.com/sluice-ml/sluice/local/bundle"
)

func main() {
	var options bundle.Options
	command := kong.Parse(&options, kong.Name("make lambda"))
	command.FatalIfErrorf(pack(options))
}

func pack(options bundle.Options) error {
	packed, err := bundle.Write(context.Background(), options)
	if err != nil {
		return err
	}
	parameters := strings.Join(packed.Parameters, " ")
	fmt.Printf("Packed %s into %s: %s\n", options.Pipeline, options.Zip, parameters)
	for _, note := range packed.Notes {
		fmt.Println(note)
	}
	return os.WriteFile(strings.TrimSuffix(options.Zip, ".zip")+".parameters", []byte(parameters+"\n"), 0o644)
}
