package pipeline

import (
	"slices"
	"strings"
)

// Parse reads a pipeline file. The variables in the strings of WITH come from
// lookup, which may be nil. Every error is permanent and names its place.
func Parse(file string, text []byte, lookup func(string) (string, bool)) (*Pipeline, error) {
	statements, err := Split(file, text)
	if err != nil {
		return nil, err
	}
	return Assemble(statements, lookup)
}

// Assemble is Parse for statements that Split has cut, perhaps from several texts.
func Assemble(statements []Statement, lookup func(string) (string, bool)) (*Pipeline, error) {
	pipeline := &Pipeline{Statements: statements}
	relations := map[string]Statement{}
	for _, statement := range statements {
		p := &parser{tokens: statement.Tokens, lookup: lookup}
		p.checkBrackets()
		p.checkEnd()
		p.checkName(statement, relations)
		p.statement(statement, pipeline)
		if !p.done() {
			p.unexpected("a semicolon")
		}
		if p.err != nil {
			return nil, p.err
		}
	}
	for _, query := range pipeline.Queries {
		if (query.Kind != CreateStreamAs || query.Store) && !slices.Contains(pipeline.Tables, query.Name) {
			pipeline.Tables = append(pipeline.Tables, query.Name)
		}
	}
	for _, source := range pipeline.Sources {
		if len(source.Key) > 0 {
			pipeline.Tables = append(pipeline.Tables, Name{Name: source.Name}.String())
		}
	}
	return pipeline, nil
}

// checkName keeps streams and tables in one namespace.
func (p *parser) checkName(s Statement, relations map[string]Statement) {
	earlier, taken := relations[s.Name]
	switch s.Kind {
	case InsertSelect, InsertValues:
		if taken && earlier.Kind != Plain {
			p.fail(s.Pos, "%s is filled by its own statement on line %d; insert into a plain table instead", s.Name, earlier.Pos.Line)
		}
	case CreateStream, CreateStreamAs, CreateKeyed, CreateTableAs, Plain:
		if s.Kind == Plain && !p.tokens.HasPrefix("create", "table") {
			return
		}
		if taken && (s.Kind != Plain || earlier.Kind != Plain) {
			p.fail(s.Pos, "%s is already defined on line %d; rename one of them", s.Name, earlier.Pos.Line)
		}
		relations[s.Name] = s
	default:
	}
}

func (p *parser) statement(s Statement, pipeline *Pipeline) {
	switch s.Kind {
	case CreateStream, CreateKeyed:
		pipeline.Sources = append(pipeline.Sources, p.source(s))
	case CreateModel:
		model := p.model(s)
		if earlier := pipeline.Model(model.Name); earlier != nil {
			p.fail(s.Pos, "the model %s is already defined on line %d; rename one of them", model.Name, earlier.Pos.Line)
		}
		pipeline.Models = append(pipeline.Models, model)
	case CreateStreamAs, CreateTableAs, InsertSelect:
		pipeline.Queries = append(pipeline.Queries, p.query(s))
	case Plain, InsertValues:
		p.at = len(p.tokens)
		pipeline.DDL = append(pipeline.DDL, s)
	case SelectOnly:
		p.fail(s.Pos, "a SELECT alone stores nothing; begin it with INSERT INTO, CREATE STREAM … AS or CREATE TABLE … AS")
	case Other:
		if p.accept("create") {
			p.accept("or", "replace")
			known := strings.Fields(strings.ToUpper("stream model " + strings.Join(plainObjects(), " ")))
			p.fail(p.peek().Pos, "a pipeline cannot create %q; %s", p.peek().Value, Suggest(p.peek().Value, known))
		}
		first := p.peek()
		if first.Kind != Word || first.Is("insert") {
			p.accept("insert")
			p.unexpected("CREATE or INSERT INTO")
		}
		p.fail(s.Pos, "a pipeline's statement cannot begin with %s; %s",
			first.Text, Suggest(first.Value, []string{"CREATE", "INSERT", "ALTER", "COMMENT", "GRANT", "REVOKE"}))
	}
}

// checkEnd catches a missing semicolon, which would make two statements pass for one.
func (p *parser) checkEnd() {
	for _, start := range [][]string{{"create", "stream"}, {"create", "model"}, {"create", "table"}, {"insert", "into"}} {
		if i := p.tokens[1:].Find(start...); i >= 0 && p.tokens.Find("atomic") < 0 {
			p.at = 1 + i
			p.unexpected("the end of the statement")
		}
	}
}

// created reads CREATE and the words before a name, and then the name.
func (p *parser) created() Name {
	p.expect("create")
	p.accept("or", "replace")
	if !p.peek().Is("stream", "table", "model") {
		p.unexpected("STREAM, TABLE or MODEL")
	}
	p.next()
	p.accept("if", "not", "exists")
	return p.tableName()
}

func (p *parser) unqualified(name Name) string {
	if name.Schema != "" {
		p.fail(name.Pos, "this name cannot have a schema; write %s", name.Name)
	}
	return name.Name
}
