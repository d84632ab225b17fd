package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sluice-ml/sluice/local/demo"
	"github.com/sluice-ml/sluice/local/stack"
	"github.com/sluice-ml/sluice/runtime/config"
)

type demoCmd struct {
	Records int  `placeholder:"N" xor:"mode" help:"How many records to score (default 300000; with --pubsub, 50000)."`
	Live    bool `xor:"mode" help:"Keep the stack up, with a live feed and the page."`
	Rate    int  `placeholder:"N" default:"20" help:"The live feed's records a second (default ${default})."`
	Port    int  `placeholder:"PORT" help:"The page's port on loopback (default: any free one)."`
	PubSub  bool `name:"pubsub" xor:"queue" help:"Use an embedded Pub/Sub server in place of Kafka."`

	ONNXRuntime string `name:"onnxruntime" env:"SLUICE_ONNXRUNTIME" placeholder:"FILE" help:"ONNX Runtime's shared library (default: the one installed with sluice, else fetch it)."`

	Feed       string `group:"For Compose's standalone profile" placeholder:"HOST:PORT" xor:"mode,queue" help:"Start no stack: only write the live feed to this broker."`
	ServeModel string `group:"For Compose's standalone profile" placeholder:"HOST:PORT" help:"With --feed, also answer as the tutorial's model server."`
}

// The embedded servers keep every record in memory.
const (
	maxDemoRecords = 3_000_000
	maxDemoRate    = 1000
)

func (c *demoCmd) Validate() error {
	switch {
	case c.Records < 0 || c.Records > maxDemoRecords:
		return fmt.Errorf("--records must be from 1 to %d: the embedded broker keeps them in memory", maxDemoRecords)
	case c.Rate < 1 || c.Rate > maxDemoRate:
		return fmt.Errorf("--rate must be from 1 to %d: the embedded broker keeps the records in memory", maxDemoRate)
	case c.ServeModel != "" && c.Feed == "":
		return errors.New("--serve-model needs --feed")
	case c.Port != 0 && !c.Live:
		return errors.New("--port needs --live")
	}
	return nil
}

func (c *demoCmd) Run(ctx context.Context, term *terminal) error {
	options := demo.Options{
		PubSub: c.PubSub, Command: os.Args[0], Out: term.Out, Err: term.Err, Terminal: isTerminal(term.Out),
		Notify: func(message string) { fmt.Fprintln(term.Err, message) },
	}
	var err error
	if options.ONNXRuntime, err = (config.Settings{ONNXRuntime: c.ONNXRuntime}).FindONNXRuntime(); err != nil {
		options.ONNXRuntime, err = stack.ONNXRuntime(ctx, options.Notify)
	}
	if err == nil {
		err = c.run(ctx, options)
	}
	if err != nil && ctx.Err() != nil {
		return errors.New("the demo was interrupted")
	}
	return err
}

func (c *demoCmd) run(ctx context.Context, options demo.Options) error {
	switch {
	case c.Feed != "":
		fmt.Fprintf(options.Out, "Writing %d iris records a second to %s.\n", c.Rate, c.Feed)
		group, ctx := errgroup.WithContext(ctx)
		group.Go(func() error { return demo.Feed{Rate: c.Rate}.ToKafka(ctx, c.Feed) })
		if c.ServeModel != "" {
			group.Go(func() error { return demo.ServeModel(ctx, c.ServeModel, options.ONNXRuntime) })
		}
		return group.Wait()
	case c.Live:
		return demo.Live(ctx, options, demo.Feed{Rate: c.Rate, History: 10 * time.Minute}, c.Port)
	case c.PubSub:
		return demo.Once(ctx, options, cmp.Or(c.Records, 50_000))
	default:
		return demo.Once(ctx, options, cmp.Or(c.Records, 300_000))
	}
}
