// Command bench runs sluice beside its peers on Apache Kafka and PostgreSQL,
// checks everybody's rows and prints the ratios. It needs Linux, and is run from
// the root of a checkout by make bench.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"slices"

	"github.com/alecthomas/kong"
)

type options struct {
	Suites  []string `arg:"" optional:"" help:"backlog (the default), latency, memory, lambda, http, inputs, formats, invoke, tools, pubsub, spark, history, or all."`
	Records int      `default:"1000000" help:"Records in a backlog. The slow peers and suites take a share of them."`
	Rounds  int      `default:"3" help:"Runs of each contender, taken in turn; the median is shown."`
	Only    string   `placeholder:"REGEXP" help:"Run only the contenders whose names match."`
	Chart   string   `placeholder:"FILE" help:"Draw the backlog suite as SVG."`
}

type suite struct {
	name string
	run  func(*lab, context.Context) error
}

var suites = []suite{
	{"backlog", (*lab).backlog},
	{"latency", (*lab).latency},
	{"memory", (*lab).memory},
	{"lambda", (*lab).lambda},
	{"http", (*lab).http},
	{"inputs", (*lab).inputs},
	{"formats", (*lab).formats},
	{"invoke", (*lab).invoke},
	{"tools", (*lab).tools},
	{"pubsub", (*lab).pubsub},
	{"spark", (*lab).spark},
	{"history", (*lab).history},
}

func main() {
	var o options
	parser := kong.Parse(&o, kong.Name("bench"))
	parser.FatalIfErrorf(run(o))
}

func run(o options) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	if len(o.Suites) == 0 {
		o.Suites = []string{"backlog"}
	}
	for _, name := range o.Suites {
		if name != "all" && !slices.ContainsFunc(suites, func(s suite) bool { return s.name == name }) {
			return fmt.Errorf("there is no suite %q; see --help", name)
		}
	}
	l, err := openLab(ctx, o)
	if err != nil {
		return err
	}
	defer l.close()
	for _, s := range suites {
		if slices.Contains(o.Suites, s.name) || slices.Contains(o.Suites, "all") {
			if err := s.run(l, ctx); err != nil {
				return fmt.Errorf("%s: %w", s.name, err)
			}
		}
	}
	return nil
}
