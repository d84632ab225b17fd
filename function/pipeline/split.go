package pipeline

import (
	"slices"
)

// Kind is what a statement does.
type Kind string

// The kinds of statement. A pipeline file holds all but the last two.
const (
	CreateStream   Kind = "CREATE STREAM"
	CreateStreamAs Kind = "CREATE STREAM AS"
	CreateKeyed    Kind = "CREATE TABLE WITH" // a table kept from a topic
	CreateTableAs  Kind = "CREATE TABLE AS"
	CreateModel    Kind = "CREATE MODEL"
	InsertSelect   Kind = "INSERT SELECT"
	InsertValues   Kind = "INSERT VALUES" // in a file it is plain: it fills a table once
	Plain          Kind = "PLAIN"         // DDL for PostgreSQL
	SelectOnly     Kind = "SELECT"
	Other          Kind = "OTHER" // such as SHOW and DROP; see Tokens[0]
)

// Split cuts SQL into statements and classifies them without checking them.
// The last needs no semicolon.
func Split(file string, text []byte) ([]Statement, error) {
	source, tokens, err := lex(file, text)
	if err != nil {
		return nil, err
	}
	var statements []Statement
	for len(tokens) > 0 {
		end := statementEnd(tokens)
		if own := Expr(tokens[:end:end]); end > 0 {
			last := own[end-1]
			s := Statement{
				Pos: own[0].Pos, SQL: source[own[0].offset : last.offset+len(last.Text)], Tokens: own, Canonical: own.Canonical(),
			}
			s.Kind, s.Name = classify(own)
			if s.Kind != Plain {
				s.Reads = namesRead(own)
			}
			statements = append(statements, s)
		}
		tokens = tokens[min(end+1, len(tokens)):]
	}
	return statements, nil
}

// Complete reports whether SQL ends with a statement's semicolon, or has a
// mistake that more lines would not mend. A console reads on until it does.
func Complete(text []byte) bool {
	tokens, err := Lex("", text)
	if err != nil {
		return !isUnclosed(err)
	}
	for len(tokens) > 0 {
		end := statementEnd(tokens)
		if end == len(tokens) {
			return false
		}
		tokens = tokens[end+1:]
	}
	return true
}

// statementEnd finds the first semicolon outside a function's BEGIN ATOMIC … END.
func statementEnd(tokens Expr) int {
	depth := 0
	for i, token := range tokens {
		switch {
		case tokens[i:].HasPrefix("begin", "atomic"), depth > 0 && token.Is("case"):
			depth++
		case depth > 0 && token.Is("end"):
			depth--
		case depth == 0 && token.Is(";"):
			return i
		}
	}
	return len(tokens)
}

func classify(tokens Expr) (Kind, string) {
	p := &parser{tokens: tokens}
	switch {
	case p.accept("select"):
		return SelectOnly, ""
	case p.accept("insert", "into"):
		name := p.tableName().String()
		if tokens.Find("values") >= 0 && tokens.Find("select") < 0 {
			return InsertValues, name
		}
		return InsertSelect, name
	case p.peek().Is("alter", "comment", "grant", "revoke"):
		return Plain, ""
	case !p.accept("create"):
		return Other, ""
	}
	p.accept("or", "replace")
	p.accept("unique")
	p.accept("unlogged")
	object := p.next()
	p.accept("if", "not", "exists")
	name := ""
	if !p.peek().Is("on") {
		name = p.tableName().String()
	}
	query := tokens.Find("as") >= 0
	switch {
	case object.Is("model"):
		return CreateModel, name
	case object.Is("stream") && query:
		return CreateStreamAs, name
	case object.Is("stream"):
		return CreateStream, name
	case object.Is("table") && query:
		return CreateTableAs, name
	case object.Is("table") && hasSourceOptions(tokens):
		return CreateKeyed, name
	case object.Is(plainObjects()...):
		return Plain, name
	default:
		return Other, ""
	}
}

func plainObjects() []string {
	return []string{
		"table", "index", "function", "aggregate", "procedure", "type", "domain", "schema", "sequence", "extension", "view",
		"materialized", "trigger", "constraint", "statistics", "policy", "collation", "operator", "cast",
	}
}

// hasSourceOptions tells a source's WITH from PostgreSQL's storage parameters.
func hasSourceOptions(tokens Expr) bool {
	with := tokens.Find("with", "(")
	return with >= 0 && slices.ContainsFunc(tokens.Inside(with+1).Split(","), func(option Expr) bool {
		return closest(option.At(0).Value, sourceOptions()) != ""
	})
}

func namesRead(tokens Expr) []string {
	var names []string
	var inQuery []bool // for each open bracket, whether it holds a SELECT; else FROM is as in EXTRACT(… FROM …)
	for i, token := range tokens {
		name := ""
		switch {
		case token.Is("("):
			inQuery = append(inQuery, tokens.At(i+1).Is("select"))
		case token.Is(")") && len(inQuery) > 0:
			inQuery = inQuery[:len(inQuery)-1]
		case token.Is("predict", "predict_proba", "model_version") && tokens.At(i+1).Is("(") && tokens.At(i+2).IsName():
			name = Name{Name: tokens[i+2].Value}.String()
		case token.Is("from", "join") && !tokens.At(i-1).Is("distinct") && (len(inQuery) == 0 || inQuery[len(inQuery)-1]):
			p := &parser{tokens: tokens, at: i + 1}
			if table := p.tableName(); p.err == nil && !p.peek().Is("(") && table.Name != "lateral" {
				name = table.String()
			}
		}
		if name != "" && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}
