package server

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/sluice-ml/sluice/function/pipeline"
	"github.com/sluice-ml/sluice/function/store"
	"github.com/sluice-ml/sluice/local/server/wire"
)

func (s *Server) show(c catalog, statement pipeline.Statement, out *answer) error {
	what := pipeline.Expr(statement.Tokens[1:]).Canonical()
	p, err := s.assemble(c.statements)
	if what == "pipeline" { // which must work for statements that no longer do, so that they can be mended
		return out.send(wire.Line{Text: c.file(s.defaultName(c))}, wire.Line{Done: count(len(c.statements), "statement")})
	} else if err != nil {
		return err
	}
	switch what {
	case "streams":
		return out.list([]string{"stream", "reads", "format"}, streams(p))
	case "tables":
		return out.list([]string{"table", "filled by"}, tables(p))
	case "models":
		return out.list([]string{"model", "inputs", "returns", "uri"}, models(p))
	case "queries":
		return out.list([]string{"query", "writes", "reads", "state"}, s.queries(c, p))
	default:
		return statement.Pos.Errorf("SHOW what? %s", pipeline.Suggest(what, strings.Fields("STREAMS TABLES MODELS QUERIES PIPELINE")))
	}
}

func spelled(name string) string { return pipeline.Name{Name: name}.String() }

func streams(p *pipeline.Pipeline) (rows [][]string) {
	for _, source := range p.Sources {
		if len(source.Key) == 0 {
			rows = append(rows, []string{spelled(source.Name), strings.Join(source.Topics, ", "), string(source.Format)})
		}
	}
	for _, query := range p.Queries {
		if format := "derived"; query.Kind == pipeline.CreateStreamAs {
			if query.Store {
				format = "derived, stored"
			}
			rows = append(rows, []string{query.Name, strings.Join(query.Reads, ", "), format})
		}
	}
	return rows
}

func tables(p *pipeline.Pipeline) (rows [][]string) {
	names := slices.Clone(p.Tables)
	for _, statement := range p.DDL {
		if objectOf(statement) == "table" && !slices.Contains(names, statement.Name) {
			names = append(names, statement.Name)
		}
	}
	for _, name := range names {
		var writers []string
		for _, query := range p.Queries {
			if query.Name == name {
				writers = append(writers, "query "+queryID(query.Statement))
			}
		}
		if source := p.Source(bare(name)); source != nil && len(source.Key) > 0 {
			writers = append(writers, "topic "+strings.Join(source.Topics, ", "))
		}
		rows = append(rows, []string{name, strings.Join(writers, ", ")})
	}
	return rows
}

func models(p *pipeline.Pipeline) (rows [][]string) {
	for _, model := range p.Models {
		statements := script(p.Statements)
		tokens := pipeline.Expr(statements[statements.find(spelled(model.Name), "model")].Tokens)
		var uri string // as written, since a variable's value may be a secret
		for _, option := range tokens.Inside(tokens.Find("with", "(") + 1).Split(",") {
			if strings.EqualFold(option.At(0).Value, "uri") {
				uri = option.At(2).Value
			}
		}
		rows = append(rows, []string{spelled(model.Name), strings.Join(pipeline.FieldNames(model.Inputs), ", "), model.Returns.String(), uri})
	}
	return rows
}

func (s *Server) queries(c catalog, p *pipeline.Pipeline) (rows [][]string) {
	state := "running"
	if problem := *s.problem.Load(); problem != "" {
		state = "stopped: " + problem
	} else if !s.options.Metrics.Snapshot().Ready {
		state = "starting, or waiting for what the server's log names"
	}
	running := c.statements.running()
	for _, query := range p.Queries {
		row := []string{queryID(query.Statement), query.Name, strings.Join(query.Reads, ", "), state}
		if !running.has(query.Statement) {
			row[3] = "idle: no table depends on it"
		}
		rows = append(rows, row)
	}
	return rows
}

// defaultName returns the name that `sluice run` would give the statements.
func (s *Server) defaultName(c catalog) string {
	p, err := s.assemble(c.statements.running())
	if err != nil {
		return ""
	}
	return store.NameOf(p, "")
}

var shellWord = regexp.MustCompile(`^[\w.-]+$`)

// file spells what runs as a pipeline file. What no table depends on follows in
// comments, since `sluice run` would read its topics too.
func (c catalog) file(defaultName string) string {
	var text strings.Builder
	comment := func(lines string) { text.WriteString("-- " + strings.ReplaceAll(lines, "\n", "\n-- ") + "\n") }
	running := c.statements.running()
	switch name := c.pipeline; {
	case defaultName == "":
		running = c.statements
		comment("No query writes a table yet.")
	case name == defaultName:
		comment("Carries on from the progress of the pipeline " + name + ", with no further setting.")
	default:
		if !shellWord.MatchString(name) {
			name = "'" + strings.ReplaceAll(name, "'", `'\''`) + "'"
		}
		comment(fmt.Sprintf("To carry on from the same progress, run this with SLUICE_NAME=%s (--name %[1]s).", name))
	}
	for _, statement := range running {
		text.WriteString("\n" + statement.SQL + ";\n")
	}
	for _, statement := range c.statements {
		if !running.has(statement) {
			text.WriteString("\n")
			comment("No table depends on this:\n" + statement.SQL + ";")
		}
	}
	return text.String()
}
