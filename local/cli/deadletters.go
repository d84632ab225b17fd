package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"text/tabwriter"
	"time"
	"unicode/utf8"

	"github.com/sluice-ml/sluice/function"
	"github.com/sluice-ml/sluice/function/data"
	"github.com/sluice-ml/sluice/function/store"
	"github.com/sluice-ml/sluice/runtime/config"
)

type deadLettersCmd struct {
	List   listDeadLettersCmd   `cmd:"" help:"List the dead letters, oldest first."`
	Replay replayDeadLettersCmd `cmd:"" help:"Run them through the pipeline again. Each that succeeds is stored once and leaves the list."`
}

type deadLetterFilter struct {
	Config config.Settings `embed:""`
	Stage  data.Stage      `enum:",decode,predict,insert" default:"" placeholder:"STAGE" help:"Only those refused at decode, predict or insert."`
	IDs    []int64         `name:"id" placeholder:"ID" help:"Only those with these ids."`
}

// eachPage visits up to limit dead letters, or all if limit is 0.
func (f deadLetterFilter) eachPage(ctx context.Context, s *store.Store, limit int, visit func([]store.DeadLetter) error) error {
	const pageSize = 5000
	query := store.DeadLetterQuery{Stage: f.Stage, IDs: f.IDs, Limit: pageSize}
	for seen := 0; limit <= 0 || seen < limit; {
		if limit > 0 {
			query.Limit = min(pageSize, limit-seen)
		}
		page, err := s.DeadLetters(ctx, query)
		if err != nil || len(page) == 0 {
			return err
		}
		if err := visit(page); err != nil {
			return err
		}
		seen, query.After = seen+len(page), page[len(page)-1].Replay
	}
	return nil
}

type listDeadLettersCmd struct {
	Filter deadLetterFilter `embed:""`
	Limit  int              `short:"n" default:"100" help:"The most to list; 0 for all."`
	JSON   bool             `name:"json" help:"Print JSON Lines, with each record's key, value and headers."`
}

func (c *listDeadLettersCmd) Run(ctx context.Context, term *terminal) error {
	stored, err := openStored(ctx, c.Filter.Config)
	if err != nil {
		return err
	}
	defer stored.Close()
	table, lines, listed := tabwriter.NewWriter(term.Out, 0, 0, 2, ' ', 0), json.NewEncoder(term.Out), 0
	lines.SetEscapeHTML(false)
	err = c.Filter.eachPage(ctx, stored.Store, c.Limit, func(page []store.DeadLetter) error {
		if listed == 0 && !c.JSON {
			fmt.Fprintln(table, "ID\tTOPIC\tPARTITION\tOFFSET\tSTAGE\tREASON")
		}
		listed += len(page)
		for _, l := range page {
			if !c.JSON {
				fmt.Fprintf(table, "%d\t%s\t%d\t%d\t%s\t%s\n", l.Replay, l.Topic, l.Partition, l.Offset, l.Stage, printable(l.Reason))
			} else if err := lines.Encode(deadLetterJSON(l)); err != nil {
				return err
			}
		}
		return table.Flush()
	})
	switch {
	case err != nil:
	case listed == 0:
		fmt.Fprintf(term.Err, "%s has no dead letters\n", stored.Name())
	case listed == c.Limit:
		fmt.Fprintf(term.Err, "these are the first %d; --limit 0 lists all\n", listed)
	}
	return err
}

func deadLetterJSON(l store.DeadLetter) map[string]any {
	object := map[string]any{
		"id": l.Replay, "topic": l.Topic, "partition": l.Partition, "offset": l.Offset,
		"stage": l.Stage, "reason": l.Reason, "headers": l.Headers, "created_at": l.CreatedAt.UTC().Format(time.RFC3339),
	}
	if l.ID != "" {
		object["message_id"] = l.ID
	}
	for name, content := range map[string][]byte{"key": l.Key, "value": l.Value} {
		switch {
		case content == nil:
			object[name] = nil
		case utf8.Valid(content):
			object[name] = string(content)
		default:
			object[name+"_base64"] = content
		}
	}
	return object
}

type replayDeadLettersCmd struct {
	Filter deadLetterFilter `embed:""`
}

func (c *replayDeadLettersCmd) Run(ctx context.Context, term *terminal) error {
	app, err := buildWithStore(ctx, c.Filter.Config)
	if err != nil {
		return err
	}
	defer app.Close()
	var total function.Result
	refused, example := 0, ""
	err = c.Filter.eachPage(ctx, app.Store, 0, func(page []store.DeadLetter) error {
		records := map[bool][]data.Record{}
		for _, letter := range page {
			if slices.Contains(app.Function.Topics(), letter.Topic) {
				records[letter.Fixture] = append(records[letter.Fixture], letter.Record)
			} else {
				refused, example = refused+1, "no stream reads the topic "+letter.Topic
			}
		}
		for fixture, records := range records {
			result, err := app.Function.Handle(ctx, function.Event{Records: records, Fixture: fixture})
			if err != nil {
				return err
			}
			total.Stored, total.Skipped = total.Stored+result.Stored, total.Skipped+result.Skipped+result.Duplicates
			if refused += len(result.DeadLetters); len(result.DeadLetters) > 0 {
				example = result.DeadLetters[0].Reason
			}
		}
		return nil
	})
	fmt.Fprintf(term.Out, "%d stored, %d skipped, %d still refused\n", total.Stored, total.Skipped, refused)
	if err == nil && refused > 0 {
		err = fmt.Errorf("%d remain, such as: %s", refused, printable(example))
	}
	return err
}
