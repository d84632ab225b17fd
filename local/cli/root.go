// Package cli holds the commands of sluice, one a file.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"syscall"

	"github.com/alecthomas/kong"

	"github.com/sluice-ml/sluice/runtime/config"
)

type commands struct {
	Run    runCmd    `cmd:"" group:"run" help:"Score the stream and store the predictions."`
	Invoke invokeCmd `cmd:"" group:"run" help:"Call the function on fixtures and print the rows."`
	Demo   demoCmd   `cmd:"" group:"run" help:"Run everything on loopback, with nothing to set up."`

	Init  initCmd  `cmd:"" group:"write" help:"Draft a pipeline file from a topic and a model."`
	Check checkCmd `cmd:"" group:"write" help:"Validate the pipeline and everything that it reaches."`
	Serve serveCmd `cmd:"" group:"write" help:"Start interactive mode: the REST API and the page."`
	SQL   sqlCmd   `cmd:"" group:"write" name:"sql" help:"Open a console on sluice serve."`

	Status      statusCmd      `cmd:"" group:"operate" help:"Show lag and counts."`
	DeadLetters deadLettersCmd `cmd:"" group:"operate" help:"See and retry bad records."`
	Offsets     offsetsCmd     `cmd:"" group:"operate" help:"Set a consumer group's offsets from the stored progress."`
	Reset       resetCmd       `cmd:"" group:"operate" help:"Forget progress and state, to score the topics again."`
	Health      healthCmd      `cmd:"" group:"operate" help:"Probe a running sluice, for a container's health check."`

	Produce produceCmd `cmd:"" group:"topics" help:"Send a file's records to topics."`
	Consume consumeCmd `cmd:"" group:"topics" help:"Write topics' records to files or standard output."`

	Version kong.VersionFlag `help:"Print the version."`
}

// hideGroupFlags is for the commands that take the Kafka settings and join no consumer group.
func hideGroupFlags(parsed *kong.Context) error {
	for _, flag := range parsed.Flags() {
		flag.Hidden = flag.Hidden || slices.Contains([]string{"group", "from", "accept-loss"}, flag.Name)
	}
	return nil
}

// Main runs a command line and returns its exit status.
func Main(args []string, in io.Reader, out, errOut io.Writer) int {
	// The first signal asks the command to finish; a second ends the process.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop)

	parser := kong.Must(&commands{},
		kong.Name("sluice"),
		kong.Description("Score a stream with a model and store every prediction in PostgreSQL exactly once."),
		kong.Vars{"version": "sluice " + config.Version},
		kong.Writers(out, errOut),
		kong.ConfigureHelp(kong.HelpOptions{Compact: true, NoExpandSubcommands: true}),
		kong.Groups{"run": "Run a pipeline:", "write": "Write one:", "operate": "Operate it:", "topics": "Move records:"},
		kong.BindTo(ctx, (*context.Context)(nil)),
		kong.Bind(&terminal{In: in, Out: out, Err: errOut}),
	)
	if len(args) == 0 {
		args = []string{"--help"}
	}
	command, err := parser.Parse(args)
	if err == nil {
		err = command.Run()
	}
	if err == nil {
		return 0
	}
	if _, misused := errors.AsType[*kong.ParseError](err); misused {
		fmt.Fprintf(errOut, "sluice: %v (see --help)\n", err)
		return 2
	}
	fmt.Fprintf(errOut, "sluice: %v\n", err)
	return 1
}
