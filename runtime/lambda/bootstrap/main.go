// Bootstrap is the program that Lambda starts, in the folder of the unpacked package.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	awslambda "github.com/aws/aws-lambda-go/lambda"

	"github.com/sluice-ml/sluice/runtime/lambda"
)

func main() {
	if err := run(context.Background()); err != nil {
		fmt.Fprintln(os.Stderr, "sluice:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context) error {
	if os.Getenv("AWS_LAMBDA_RUNTIME_API") == "" {
		return errors.New("this program runs on AWS Lambda: pack it with `make lambda`, or try an event here with `sluice invoke`")
	}
	settings, err := lambda.ReadSettings(ctx, ".")
	if err != nil {
		return err
	}
	handler, err := lambda.New(ctx, settings, os.Stdout)
	if err != nil {
		return err
	}
	awslambda.Start(handler)
	return nil
}
