package server

import (
	"context"
	"slices"
	"strings"

	"github.com/sluice-ml/sluice/function/pipeline"
	"github.com/sluice-ml/sluice/function/plan"
	"github.com/sluice-ml/sluice/function/store"
)

// draft is the catalog's statements with a change applied that is not yet committed.
type draft struct {
	statements script
	added      script
	dropped    script
	plainDrops []string
	outcomes   []string // one for each statement of the change
}

func (d *draft) apply(s pipeline.Statement) (err error) {
	var outcome string
	if isDrop(s) {
		outcome, err = d.drop(s)
	} else {
		outcome, err = d.add(s)
	}
	d.outcomes = append(d.outcomes, outcome)
	return err
}

// title names what a statement makes, as in "stream clicks".
func title(s pipeline.Statement) string {
	if s.Kind == pipeline.InsertSelect {
		return "query " + queryID(s)
	}
	return strings.TrimSpace(objectOf(s) + " " + s.Name)
}

// add does nothing for a statement that is already there, so a file can be sent twice.
func (d *draft) add(s pipeline.Statement) (string, error) {
	tokens := pipeline.Expr(s.Tokens)
	earlier := d.rival(s)
	switch {
	case d.statements.has(s):
		return "Unchanged: this statement is already in the pipeline", nil
	case earlier < 0:
		d.statements, d.added = append(d.statements, s), append(d.added, s)
		if objectOf(s) == "" && s.Kind != pipeline.InsertSelect {
			return "Done", nil
		}
		return "Created " + title(s), nil
	case tokens.Find("if", "not", "exists") >= 0:
		return "Unchanged: the " + title(d.statements[earlier]) + " exists", nil
	case tokens.HasPrefix("create", "or", "replace") && d.statements[earlier].Kind == s.Kind:
		d.statements[earlier], d.added = s, append(d.added, s)
		return "Replaced " + title(s), nil
	default:
		return "", s.Pos.Errorf("the %s exists; DROP it first, or choose another name", title(d.statements[earlier]))
	}
}

// rival returns the index of the statement that has taken the name of s, or -1.
func (d *draft) rival(s pipeline.Statement) int {
	switch object := objectOf(s); {
	case object == "" || s.Name == "":
		return -1
	case object == "stream" || object == "table":
		return d.statements.find(s.Name, "stream", "table")
	case object == "function" || object == "aggregate" || object == "procedure":
		return slices.IndexFunc(d.statements, func(kept pipeline.Statement) bool {
			return kept.Name == s.Name && objectOf(kept) == object && parameters(kept) == parameters(s)
		})
	default:
		return d.statements.find(s.Name, object)
	}
}

func parameters(s pipeline.Statement) string {
	tokens := pipeline.Expr(s.Tokens)
	if open := slices.IndexFunc(tokens, func(t pipeline.Token) bool { return t.Is("(") }); open >= 0 {
		return tokens.Inside(open).Canonical()
	}
	return ""
}

// drop reads DROP object [IF EXISTS] name, and ksqlDB's TERMINATE query.
func (d *draft) drop(s pipeline.Statement) (string, error) {
	object, rest := "query", pipeline.Expr(s.Tokens[1:])
	if s.Tokens[0].Is("drop") && len(rest) > 0 {
		object, rest = rest[0].Value, rest[1:]
	}
	optional := rest.HasPrefix("if", "exists")
	if optional {
		rest = rest[2:]
	}
	name, rest, ok := nameAt(rest)
	if !ok || len(rest) > 0 {
		return "", s.Pos.Errorf("write DROP STREAM, TABLE, MODEL, QUERY, FUNCTION or the like, then one name and nothing more")
	}
	found, err := d.target(object, name)
	switch {
	case err != nil:
		return "", err
	case found < 0 && optional:
		return "Unchanged: there is no " + object + " " + name.String(), nil
	case found < 0:
		return "", name.Pos.Errorf("no statement has made the %s %s; SHOW PIPELINE lists them all", object, name)
	}
	target := d.statements[found]
	d.statements = slices.Delete(d.statements, found, found+1)
	if reader := d.reader(target); reader != nil {
		return "", name.Pos.Errorf("the %s uses %s; drop that first", title(*reader), name)
	}
	for i := len(d.statements) - 1; i >= 0 && (object == "table" || object == "stream"); i-- {
		if concerns(d.statements[i], target.Name) {
			d.dropped = append(d.dropped, d.statements[i])
			d.statements = slices.Delete(d.statements, i, i+1)
		}
	}
	d.dropped = append(d.dropped, target)
	if target.Kind == pipeline.Plain {
		d.plainDrops = append(d.plainDrops, "DROP "+object+" IF EXISTS "+name.SQL())
	}
	return "Dropped " + title(target), nil
}

// undo takes from the database what the dropped statements made there.
func (d *draft) undo(ctx context.Context, tx *store.Tx) (err error) {
	for _, s := range d.dropped {
		switch s.Kind {
		case pipeline.CreateStreamAs, pipeline.CreateTableAs, pipeline.CreateKeyed:
			err = plan.Drop(ctx, tx, s.Name)
		case pipeline.Plain, pipeline.InsertValues:
			err = store.ForgetDDL(ctx, tx, s)
		default:
		}
		if err != nil {
			return err
		}
	}
	for _, sql := range d.plainDrops {
		if _, err := tx.Exec(ctx, sql); err != nil {
			return err
		}
	}
	return nil
}

// target finds what DROP names. A query goes by its id, or by its table if it alone writes that.
func (d *draft) target(object string, name pipeline.Name) (int, error) {
	relation := d.statements.find(name.String(), "stream", "table")
	found := d.statements.find(name.String(), object)
	if object == "query" {
		var ids []string
		for i, s := range d.statements {
			if s.Kind == pipeline.InsertSelect && (s.Name == name.String() || queryID(s) == name.String()) {
				found, ids = i, append(ids, queryID(s))
			}
		}
		if len(ids) > 1 {
			return 0, name.Pos.Errorf("several queries write %s; name one of %s", name, strings.Join(ids, ", "))
		}
	}
	if found < 0 && relation >= 0 && slices.Contains([]string{"query", "stream", "table"}, object) {
		actual := objectOf(d.statements[relation])
		return 0, name.Pos.Errorf("%s is a %s; DROP %s %[1]s drops it with any rows that it keeps", name, actual, strings.ToUpper(actual))
	}
	return found, nil
}

// reader returns a query that needs what the statement makes, or nil.
func (d *draft) reader(of pipeline.Statement) *pipeline.Statement {
	object := objectOf(of)
	if object != "stream" && object != "table" && object != "model" {
		return nil // if a query needs it, PostgreSQL says so
	}
	i := slices.IndexFunc(d.statements, func(s pipeline.Statement) bool {
		return slices.Contains(s.Reads, of.Name) || object == "table" && s.Kind == pipeline.InsertSelect && s.Name == of.Name
	})
	if i < 0 {
		return nil
	}
	return &d.statements[i]
}

// concerns reports whether a plain statement adds to a table, as an index or a grant does, and so goes with it.
func concerns(s pipeline.Statement, table string) bool {
	if s.Kind != pipeline.Plain && s.Kind != pipeline.InsertValues {
		return false
	}
	tokens := pipeline.Expr(s.Tokens)
	for i := 0; i < len(tokens) && !tokens[i].Is("as"); i = tokens.Skip(i) {
		name, _, ok := nameAt(tokens[i+1:])
		if tokens[i].Is("column") && tokens.At(i-1).Is("on") && name.Schema != "" {
			name = pipeline.Name{Name: name.Schema}
		} else if !tokens[i].Is("on", "table", "into", "only") && !tokens[max(0, i-2):].HasPrefix("table", "if", "exists") {
			continue
		}
		if ok && name.String() == table {
			return true
		}
	}
	return false
}
