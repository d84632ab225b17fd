package pipeline

import (
	"strconv"
	"time"
)

// Query is a statement that runs continuously: INSERT INTO … SELECT, CREATE
// STREAM … AS or CREATE TABLE … AS.
type Query struct {
	Statement
	Target Name
	Select Select

	Alias    string  // the AS of INSERT INTO t AS alias
	Columns  []Token // the column list of INSERT
	Conflict Expr    // from ON CONFLICT to the end

	Store bool // WITH (STORE = true)
}

// Select is the body of a query.
type Select struct {
	Items   []Item
	From    Relation
	Joins   []Join
	Window  *Window
	Where   Expr
	GroupBy []Expr
	Having  Expr
	Final   bool // EMIT FINAL
}

// Item is one entry of a select list.
type Item struct {
	Expr  Expr
	Alias string
}

// Relation is a stream or table in FROM.
type Relation struct {
	Name  Name
	Alias string // its own name if none is given
}

// Join is what follows the first relation in FROM.
type Join struct {
	Pos  Position
	Left bool

	// Relation is what is joined, unless Lateral is set: a function call or a
	// subquery as written, with its alias.
	Relation Relation
	Lateral  Expr

	// Within is set for a join of two streams.
	Within *Within

	On Expr // empty for a cross join
}

// Within bounds a join of two streams: the right row's time lies from Before
// ahead of the left row's to After behind it.
type Within struct {
	Before, After, Grace time.Duration
}

// Window is a WINDOW clause. A tumbling window advances by its size, and a
// session has a gap and neither of the two.
type Window struct {
	Pos                       Position
	Size, Advance, Gap, Grace time.Duration
}

// maxOverlap is the most hopping windows that one row may fall into.
const maxOverlap = 10_000

func (p *parser) query(s Statement) *Query {
	q := &Query{Statement: s}
	if s.Kind == InsertSelect {
		p.expect("insert", "into")
		q.Target = p.tableName()
		if p.accept("as") {
			q.Alias = p.name("an alias").Value
		}
		if p.peek().Is("(") {
			p.list(func() { q.Columns = append(q.Columns, p.name("a column's name")) })
		}
	} else {
		q.Target = p.created()
		if s.Kind == CreateStreamAs {
			p.unqualified(q.Target)
			q.Store = p.store()
		}
		p.expect("as")
	}
	q.Select = p.selectBody()
	if s.Kind == CreateStreamAs && !q.Store {
		q.Store = p.store()
	}
	if s.Kind == InsertSelect && p.rest().HasPrefix("on", "conflict") {
		q.Conflict = p.expr("ON CONFLICT", func(rest Expr) bool { return rest.At(0).Is("emit", "returning") })
		p.accept("emit", "changes")
	}
	if token := p.peek(); token.Is("order", "limit", "offset", "union", "intersect", "except", "returning") {
		p.fail(token.Pos, "a stream has no end, so %s cannot apply to it; remove it, and use it when you read the table", token.Text)
	}
	p.checkShape(q)
	return q
}

func (p *parser) store() bool {
	option, given := p.options("STORE")["STORE"]
	store, err := strconv.ParseBool(option.Value)
	if given && err != nil {
		p.fail(option.Pos, "STORE is %q; write true or false", option.Value)
	}
	return store
}

func (p *parser) checkShape(q *Query) {
	s := &q.Select
	grouped := len(s.GroupBy) > 0 || s.Window != nil || len(s.Having) > 0
	switch {
	case grouped && q.Kind != CreateTableAs:
		p.fail(q.Pos, "groups and windows make a table; begin the statement with CREATE TABLE %s AS", q.Target)
	case s.Final && s.Window == nil:
		p.fail(q.Pos, "only a window ever becomes final; add a WINDOW clause, or write EMIT CHANGES")
	}
}

// expr reads tokens until one outside brackets begins something else.
func (p *parser) expr(what string, ends func(rest Expr) bool) Expr {
	start := p.at
	for !p.done() {
		// After these words a keyword is a name or part of an operator.
		previous := p.tokens.At(p.at - 1)
		bound := previous.Is(".", "->") || p.at > start && previous.Is("as", "distinct")
		if !bound && (p.peek().Is("create", "insert", ";") || ends(p.rest())) {
			break
		}
		p.at = p.tokens.Skip(p.at)
	}
	if p.at == start {
		p.unexpected(what)
	}
	return p.tokens[start:p.at:p.at]
}

func beginsClause(rest Expr) bool {
	return rest.At(0).Is("from", "where", "window", "having", "order", "limit", "offset", "union", "intersect", "except", "on", "returning") ||
		rest.HasPrefix("group", "by") || rest.HasPrefix("with", "(") || rest.At(0).Is("emit") && rest.At(1).Kind == Word && !beginsClause(rest[1:2])
}

func endsItem(rest Expr) bool { return rest.At(0).Is(",") || beginsClause(rest) }

func endsRelation(rest Expr) bool {
	return endsItem(rest) || rest.At(0).Is("join", "inner", "cross", "full", "natural", "using") ||
		rest.At(0).Is("left", "right") && !rest.At(1).Is("(")
}

func (p *parser) selectBody() Select {
	var s Select
	p.expect("select")
	if p.peek().Is("distinct") {
		p.fail(p.peek().Pos, "a stream cannot be DISTINCT; use CREATE TABLE … GROUP BY, or INSERT … ON CONFLICT DO NOTHING")
	}
	for more := true; more; more = p.accept(",") {
		s.Items = append(s.Items, p.item())
	}
	p.expect("from")
	if p.peek().Is("(") {
		p.fail(p.peek().Pos, "FROM begins with a stream; give this subquery a name with CREATE STREAM … AS")
	}
	s.From = p.relation()
	for !p.done() && endsRelation(p.rest()) && !beginsClause(p.rest()) {
		s.Joins = append(s.Joins, p.join())
	}
	s.Window = p.window()
	if p.accept("where") {
		s.Where = p.expr("a condition", beginsClause)
	}
	if s.Window == nil {
		s.Window = p.window()
	}
	for more := p.accept("group", "by"); more; more = p.accept(",") {
		s.GroupBy = append(s.GroupBy, p.expr("an expression to group by", endsItem))
	}
	if p.accept("having") {
		s.Having = p.expr("a condition", beginsClause)
	}
	if p.accept("emit") {
		if s.Final = p.accept("final"); !s.Final && !p.accept("changes") {
			p.unexpected("CHANGES or FINAL")
		}
	}
	return s
}

func (p *parser) item() Item {
	e := p.expr("an expression", endsItem)
	last, before := e.At(len(e)-1), e.At(len(e)-2)
	if len(e) > 2 && before.Is("as") && last.IsName() {
		return Item{Expr: e[:len(e)-2], Alias: last.Value}
	}
	// An alias without AS is a name straight after a complete operand.
	operand := before.Is(")", "]", "end") || before.Kind == Number || before.Kind == QuotedName ||
		before.Kind == Word && (len(e) == 2 && !before.Is("not") || e.At(len(e)-3).Is("."))
	if operand && last.IsName() && !last.Is("end", "isnull", "notnull") {
		return Item{Expr: e[:len(e)-1], Alias: last.Value}
	}
	return Item{Expr: e}
}

func (p *parser) relation() Relation {
	name := p.tableName()
	r := Relation{Name: name, Alias: name.Name}
	if p.accept("as") || p.peek().IsName() && !endsRelation(p.rest()) && !p.peek().Is("within", "create", "insert", "group") {
		r.Alias = p.name("an alias").Value
	}
	return r
}

func (p *parser) join() Join {
	j := Join{Pos: p.peek().Pos}
	cross := p.accept(",") || p.accept("cross", "join")
	switch {
	case cross:
	case p.peek().Is("right", "full", "natural", "using"):
		p.fail(j.Pos, "%s is not supported; write JOIN or LEFT JOIN with ON, and put the stream first", p.peek().Text)
	case p.accept("left"):
		j.Left = true
		p.accept("outer")
		p.expect("join")
	default:
		p.accept("inner")
		p.expect("join")
	}
	if rest := p.rest(); p.accept("lateral") || rest.At(0).Is("(") || rest.At(1).Is("(") {
		j.Lateral = p.expr("a function or a subquery", endsRelation)
	} else {
		j.Relation = p.relation()
		j.Within = p.within()
	}
	if !cross {
		p.expect("on")
		j.On = p.expr("a condition", func(rest Expr) bool { return endsRelation(rest) || rest.At(0).Is("within") })
	}
	if j.Within == nil {
		j.Within = p.within()
	}
	return j
}

func (p *parser) within() *Within {
	if !p.accept("within") {
		return nil
	}
	w := &Within{Grace: DefaultGrace}
	if p.accept("(") {
		w.Before = p.duration()
		p.expect(",")
		w.After = p.duration()
		p.expect(")")
	} else {
		w.Before = p.duration()
		w.After = w.Before
	}
	if p.accept("grace") {
		p.expect("period")
		w.Grace = p.duration()
	}
	return w
}

func (p *parser) window() *Window {
	w := &Window{Pos: p.peek().Pos, Grace: DefaultGrace}
	if !p.accept("window") {
		return nil
	}
	switch kind := p.next(); {
	case kind.Is("tumbling"):
		p.expect("(", "size")
		w.Size = p.duration()
		w.Advance = w.Size
	case kind.Is("hopping"):
		p.expect("(", "size")
		w.Size = p.duration()
		p.expect(",", "advance", "by")
		w.Advance = p.duration()
	case kind.Is("session"):
		p.expect("(")
		w.Gap = p.duration()
	default:
		p.fail(kind.Pos, "unknown kind of window; %s", Suggest(kind.Value, []string{"TUMBLING", "HOPPING", "SESSION"}))
	}
	if p.accept(",") {
		p.expect("grace", "period")
		w.Grace = p.duration()
	}
	p.expect(")")
	switch {
	case w.Gap > 0:
	case w.Size == 0 || w.Advance == 0:
		p.fail(w.Pos, "a window cannot be empty or stand still; give a length above zero")
	case w.Advance > w.Size:
		p.fail(w.Pos, "ADVANCE BY is longer than SIZE, so some rows would be in no window; shorten it")
	case w.Size/w.Advance > maxOverlap:
		p.fail(w.Pos, "each row would be in more than %d windows; lengthen ADVANCE BY", maxOverlap)
	}
	return w
}
