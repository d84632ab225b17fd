package server

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/sluice-ml/sluice/function/data"
	"github.com/sluice-ml/sluice/function/pipeline"
	"github.com/sluice-ml/sluice/function/store"
	"github.com/sluice-ml/sluice/local/server/wire"
	"github.com/sluice-ml/sluice/runtime/config"
	"github.com/sluice-ml/sluice/runtime/kafka"
)

// changeLength counts the statements at the start that change the pipeline.
// They commit together, so that the queries of a file start at the same record.
func changeLength(statements script) int {
	for i, s := range statements {
		switch {
		case s.Kind == pipeline.InsertValues: // it belongs to the pipeline only as a new table's first rows
			if made := statements[:i].find(s.Name, "table"); made < 0 || statements[made].Kind != pipeline.Plain {
				return i
			}
		case isDrop(s):
		case s.Kind == pipeline.SelectOnly, s.Kind == pipeline.Other:
			return i
		}
	}
	return len(statements)
}

func isDrop(s pipeline.Statement) bool { return s.Tokens[0].Is("drop", "terminate") }

// change commits some statements, all or none.
func (s *Server) change(ctx context.Context, statements script, out *answer) error {
	for {
		lines, err := s.tryChange(ctx, statements)
		if errors.Is(err, errOutdated) {
			continue // another change got in first, so someone is making progress
		}
		const lockNotAvailable = "55P03"
		if pgErr, ok := errors.AsType[*pgconn.PgError](err); ok && pgErr.Code == lockNotAvailable {
			return fmt.Errorf("nothing was changed, as a long batch or query holds a lock; try again: %w", err)
		} else if err != nil {
			return err
		}
		select {
		case s.changed <- struct{}{}:
		default:
		}
		return out.send(lines...)
	}
}

func (s *Server) tryChange(ctx context.Context, statements script) ([]wire.Line, error) {
	c, err := s.load(ctx)
	if err != nil {
		return nil, err
	}
	d := draft{statements: slices.Clone(c.statements)}
	for _, statement := range statements {
		if err := d.apply(statement); err != nil {
			return nil, err
		}
	}
	warnings, err := s.checkVariables(d.added)
	if err == nil && len(d.added)+len(d.dropped) > 0 {
		var more []string
		more, err = s.commit(ctx, c, &d)
		warnings = append(warnings, more...)
	}
	var lines []wire.Line
	for _, warning := range warnings {
		lines = append(lines, wire.Line{Warning: warning})
	}
	for _, outcome := range d.outcomes {
		lines = append(lines, wire.Line{Done: outcome})
	}
	return lines, err
}

// commit saves a draft in the transaction that runs its DDL and binds its plan.
func (s *Server) commit(ctx context.Context, c catalog, d *draft) (warnings []string, _ error) {
	p, err := s.assemble(d.statements)
	if err != nil {
		return nil, err
	}
	next := catalog{pipeline: store.NameOf(p, c.pipeline), version: c.version, statements: d.statements}
	running := d.statements.running()
	if slices.ContainsFunc(d.dropped, c.statements.running().has) || !slices.Equal(running.texts(), c.statements.running().texts()) {
		next.version++
	}
	app, err := s.build(ctx, next.pipeline, p, config.WithGuard(func(ctx context.Context, tx *store.Tx) error {
		if err := c.save(ctx, tx, next); err != nil {
			return err
		}
		if err := c.claimName(ctx, tx, p); err != nil {
			return err
		}
		return d.undo(ctx, tx)
	}))
	if err != nil {
		return nil, err
	}
	defer app.Close()
	warnings, missing, err := s.checkReach(ctx, app, d.added, running)
	if err != nil {
		return nil, err
	}
	if err := app.SetUp(ctx); err != nil {
		return nil, err
	}
	for _, source := range missing {
		if err := s.produce(ctx, source, nil); err != nil {
			warnings = append(warnings, "create the topic yourself: "+err.Error())
		}
	}
	return warnings, nil
}

// checkReach looks for the models and topics that new statements need. A query
// that could not reach one would stop every other, and so is refused. It returns
// the sources whose topics are to be made: as in ksqlDB, those with PARTITIONS.
func (s *Server) checkReach(ctx context.Context, app *config.App, added, running script) (warnings []string, missing []*pipeline.Source, _ error) {
	for _, needed := range script(app.Pipeline.Statements).feeding(added.has) {
		var err error
		name := bare(needed.Name)
		switch source := app.Pipeline.Source(name); {
		case needed.Kind == pipeline.CreateModel:
			err = app.Models[name].Check(ctx, app.Function.Plan().Probabilities(name))
		case needed.Kind != pipeline.CreateStream && needed.Kind != pipeline.CreateKeyed:
		case !source.PubSub:
			if _, err = kafka.Offsets(ctx, s.options.Sources.Kafka, source.Topics); errors.Is(err, kafka.ErrNoTopic) {
				err = fmt.Errorf("%w; create it, or declare PARTITIONS to have it made", err)
				if source.Partitions > 0 {
					missing, err = append(missing, source), nil
				}
			}
		}
		switch {
		case err == nil:
		case running.has(needed) || data.IsPermanent(err):
			return nil, nil, fmt.Errorf("nothing was changed, because of the %s: %w", title(needed), err)
		default:
			warnings = append(warnings, err.Error())
		}
	}
	return warnings, missing, nil
}

// claimName lets servers without --name take the name that `sluice run` would
// give their statements, unless that would lose or repeat another pipeline's rows.
func (c catalog) claimName(ctx context.Context, tx *store.Tx, p *pipeline.Pipeline) error {
	if c.name != "" || tx.Pipeline == unnamed {
		return nil
	}
	var topics []string
	for _, source := range p.Sources {
		topics = append(topics, source.Topics...)
	}
	var other, tables string
	err := tx.QueryRow(ctx, `
		SELECT name, array_to_string(tables, ', ') FROM sluice.pipelines
		WHERE CASE WHEN name = $1 THEN $2 AND NOT tables <@ $3 ELSE tables && $3 END
			AND EXISTS (SELECT FROM sluice.partitions WHERE pipeline = name AND topic = ANY ($4) AND NOT fixture)
		LIMIT 1`, tx.Pipeline, c.pipeline == "", append([]string{}, p.Tables...), topics).Scan(&other, &tables)
	if err == nil {
		return data.Permanentf("the pipeline %[1]s already fills %s from this topic: to carry it on, start the server with "+
			"--name %[1]s and send all its statements at once; else write to another table", other, tables)
	}
	if !errors.Is(err, pgx.ErrNoRows) || c.pipeline != "" {
		return ignore(err, pgx.ErrNoRows)
	}
	// The plain statements that ran while there was no name must not run again.
	_, err = tx.Exec(ctx, `
		WITH unnamed AS (DELETE FROM sluice.pipelines WHERE name = $2 RETURNING *)
		INSERT INTO sluice.pipelines AS p SELECT $1, sources, tables, statements FROM unnamed
		ON CONFLICT (name) DO UPDATE SET statements = p.statements || excluded.statements`, tx.Pipeline, unnamed)
	return err
}

// ignore returns err, unless it is the expected one.
func ignore(err, expected error) error {
	if errors.Is(err, expected) {
		return nil
	}
	return err
}
