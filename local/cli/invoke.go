package cli

import (
	"context"
	"fmt"
	"io"
	"slices"

	"github.com/sluice-ml/sluice/function"
	"github.com/sluice-ml/sluice/function/pipeline"
	"github.com/sluice-ml/sluice/function/store"
	"github.com/sluice-ml/sluice/local/fixture"
	"github.com/sluice-ml/sluice/local/recordfile"
	"github.com/sluice-ml/sluice/runtime/config"
)

type invokeCmd struct {
	Fixtures []string `arg:"" name:"[stream=]file" help:"Records, an MSK or self-managed Kafka event, or a Pub/Sub push body; - for standard input. Files are fed in order."`

	Commit    bool    `help:"Store the result. Without this, nothing is written."`
	Flush     bool    `help:"Close every window after the last file."`
	Expect    string  `placeholder:"FILE" help:"Exit 1 if the result differs from this saved one."`
	Tolerance float64 `placeholder:"N" help:"With --expect, how far numbers may differ."`

	config.Settings    `embed:""`
	recordfile.Options `embed:"" group:"Files"`
}

// lettersLocated is how many dead letters are also reported with their file and line.
const lettersLocated = 10

func (c *invokeCmd) Run(ctx context.Context, term *terminal) error {
	app, err := config.Build(ctx, c.Settings)
	if err != nil {
		return err
	}
	defer app.Close()

	// Every file is read before anything is written.
	var expected *fixture.Expectation
	if c.Expect != "" {
		if expected, err = fixture.ReadExpectation(c.Expect); err != nil {
			return err
		}
	}
	fixtures := make([]*fixture.Fixture, len(c.Fixtures))
	for i, argument := range c.Fixtures {
		if fixtures[i], err = fixture.Load(argument, app.Pipeline.Sources, c.Options, term.In); err != nil {
			return err
		}
		for _, note := range fixtures[i].Notes {
			fmt.Fprintf(term.Err, "%s: %s\n", fixtures[i].Name, note)
		}
	}

	report, err := c.call(ctx, app, fixtures)
	if err != nil {
		return err
	}
	if err := report.Write(term.Out); err != nil {
		return err
	}
	locateLetters(term.Err, report.DeadLetters)
	if expected == nil {
		return nil
	}
	diff, err := expected.Diff(report, c.Tolerance)
	if err != nil || diff == "" {
		return err
	}
	fmt.Fprint(term.Err, diff)
	return fmt.Errorf("the result differs from %s", c.Expect)
}

func (c *invokeCmd) call(ctx context.Context, app *config.App, fixtures []*fixture.Fixture) (report *fixture.Report, err error) {
	run := func(f *function.Function) error {
		report, err = fixture.Run(ctx, f.Handle, fixtures, app.Pipeline.Tables, c.Flush)
		return err
	}
	switch {
	case !c.Commit && !app.Function.Plan().NeedsDatabase():
		err = run(app.Function.WithStore(nil))
	case app.Store == nil && c.Commit:
		err = config.ErrNoDatabase
	case app.Store == nil:
		err = fmt.Errorf("this pipeline's SQL runs in PostgreSQL, in a transaction that is rolled back, but there is %w", config.ErrNoDatabase)
	case c.Commit:
		if err = spareLiveGroups(ctx, app); err == nil {
			err = run(app.Function)
		}
	default:
		err = app.Store.Rehearse(ctx, func(rehearsal *store.Store) error { return run(app.Function.WithStore(rehearsal)) })
	}
	return report, err
}

// spareLiveGroups refuses to commit fixtures over a live pipeline's aggregates.
// Their state is apart, so a fixture's group would replace the live one's row.
func spareLiveGroups(ctx context.Context, app *config.App) error {
	i := slices.IndexFunc(app.Pipeline.Queries, func(q *pipeline.Query) bool { return q.Kind == pipeline.CreateTableAs })
	if i < 0 {
		return nil
	}
	status, err := app.Store.Status(ctx)
	if err != nil || !slices.ContainsFunc(status.Partitions, func(p store.PartitionStatus) bool { return p.Stored > 0 }) {
		return err
	}
	return fmt.Errorf("%s holds live results, which a fixture's groups would replace; leave out --commit, "+
		"or send the records to the topic with `sluice produce`", app.Pipeline.Queries[i].Name)
}

func locateLetters(w io.Writer, letters []fixture.DeadLetter) {
	for _, letter := range letters[:min(len(letters), lettersLocated)] {
		fmt.Fprintf(w, "%s: dead letter: %s\n", letter.Place, letter.Reason)
	}
	if more := len(letters) - lettersLocated; more > 0 {
		fmt.Fprintf(w, "and %d more dead letters\n", more)
	}
}
