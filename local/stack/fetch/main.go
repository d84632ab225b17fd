// Command fetch puts something that the Makefile needs into the cache and prints its path.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/sluice-ml/sluice/local/stack"
)

func main() {
	path, err := fetch(context.Background(), os.Args[1:])
	if err != nil {
		fmt.Fprintln(os.Stderr, "fetch:", err)
		os.Exit(1)
	}
	fmt.Println(path)
}

func fetch(ctx context.Context, args []string) (string, error) {
	notify := func(message string) { fmt.Fprintln(os.Stderr, message) }
	switch {
	case len(args) == 1 && args[0] == "onnxruntime":
		return stack.ONNXRuntime(ctx, notify)
	case len(args) == 1 && args[0] == "postgres":
		return stack.PostgresBinDir(ctx, notify)
	case len(args) == 2 && args[0] == "python":
		return stack.Python(ctx, args[1])
	case len(args) == 2 && args[0] == "conda":
		return stack.Conda(ctx, args[1])
	default:
		return "", errors.New("usage: fetch onnxruntime | postgres | python REQUIREMENTS | conda PACKAGE")
	}
}
