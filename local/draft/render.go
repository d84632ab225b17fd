package draft

import (
	"bytes"
	"cmp"
	"fmt"
	"net/url"
	"path"
	"strings"

	"github.com/sluice-ml/sluice/function/data"
	"github.com/sluice-ml/sluice/function/pipeline"
	"github.com/sluice-ml/sluice/function/plan"
)

const lineWidth = 100

// page is a pipeline file being written.
type page struct{ bytes.Buffer }

func (p *page) printf(format string, args ...any) { fmt.Fprintf(p, format, args...) }

// wrap fills lines with words. No word may hold a line break.
func (p *page) wrap(indent string, words []string) {
	line := indent
	for _, word := range words {
		if line != indent && len(line)+len(word) >= lineWidth {
			p.printf("%s\n", line)
			line = indent
		}
		line += " " + word
	}
	p.printf("%s\n", line)
}

// comment keeps sampled text within the comment, whatever line breaks it has.
func (p *page) comment(format string, args ...any) {
	p.wrap("--", strings.Fields(fmt.Sprintf(format, args...)))
}

// list fills indented lines with items and their commas.
func (p *page) list(items []string) {
	words := make([]string, len(items))
	for i, item := range items {
		words[i] = item + ","
	}
	words[len(words)-1] = items[len(items)-1]
	p.wrap(" ", words)
}

func (p *page) lines(items []string) { p.printf("  %s\n", strings.Join(items, ",\n  ")) }

func (d *drafter) render() []byte {
	p := new(page)
	p.comment("Drafted by `sluice init` from %d sampled records. Validate it with `sluice check`, and start it with `sluice run`.", len(d.Records))
	for _, doubt := range d.doubts {
		p.printf("--\n")
		p.comment("CHECK: %s", doubt)
	}
	stream := NameFrom(d.Topics[0], "stream")
	d.renderStream(p, stream)

	var targets, types, selected []string
	for _, c := range d.columns {
		targets, types, selected = append(targets, c.Name), append(types, plan.SQLType(c.Type)), append(selected, identifier(c.Name))
	}
	table := cmp.Or(d.Table, stream+"_rows")
	if d.ModelURI != "" {
		name := unused(d.modelName(), stream)
		d.renderModel(p, name)
		table = cmp.Or(d.Table, stream+"_prediction")
		targets = append(targets, unused("prediction", targets...), unused("model_version", targets...))
		types = append(types, plan.SQLType(d.Signature.Returns), "text")
		selected = append(selected, d.predictCall(name), "MODEL_VERSION("+name+")")
	}
	for i := range targets {
		targets[i] = identifier(targets[i])
		types[i] = targets[i] + " " + types[i]
	}

	p.printf("\n")
	p.comment("Plain SQL goes to PostgreSQL once. Add keys and indexes as you need them.")
	p.printf("CREATE TABLE IF NOT EXISTS %s (\n", tableName(table))
	p.lines(types)
	p.printf(");\n\n")
	p.comment("This runs for as long as sluice does, and stores each record once. Any PostgreSQL expression will do here, and so will WHERE.")
	p.printf("INSERT INTO %s (\n", tableName(table))
	p.list(targets)
	p.printf(")\nSELECT\n")
	p.list(selected)
	p.printf("FROM %s;\n", stream)
	return p.Bytes()
}

func (d *drafter) renderStream(p *page, name string) {
	p.printf("\n")
	if d.format == pipeline.Delimited {
		p.comment("The records' fields, in order. A record that does not fit becomes a dead letter.")
	} else {
		p.comment("The records' fields. Remove any that you do not need: a record that does not fit these becomes a dead letter.")
	}
	p.printf("CREATE STREAM %s (\n", name)
	var columns []string
	for _, c := range d.columns {
		columns = append(columns, identifier(c.Name)+" "+spell(c.Type))
	}
	p.lines(columns)
	p.printf(") WITH (\n")

	options := []string{"KAFKA_TOPIC = " + literal(strings.Join(d.Topics, ",")), "VALUE_FORMAT = " + literal(string(d.format))}
	if d.PubSub {
		options[0] = "PUBSUB_SUBSCRIPTION = " + literal(d.Topics[0])
	}
	if d.format == pipeline.Delimited && d.delimiter != ',' {
		options = append(options, "VALUE_DELIMITER = "+literal(strings.ReplaceAll(string(d.delimiter), "\t", "TAB")))
	}
	if d.eventTime != nil {
		options = append(options, "TIMESTAMP = "+literal(d.eventTime.Name))
	}
	if d.timeFormat != "" {
		options = append(options, "TIMESTAMP_FORMAT = "+literal(d.timeFormat))
	}
	if d.timeFormat == "" && d.mayBe != "" {
		p.printf("  -- TIMESTAMP_FORMAT = %s,\n", literal(d.mayBe))
	}
	if strings.Contains(d.timeFormat+" ", ".S ") || strings.Contains(d.timeFormat, ".SX") {
		p.printf("  -- In TIMESTAMP_FORMAT, a single S counts milliseconds: 41.21 is 41.021 seconds.\n")
	}
	p.lines(options)
	p.printf(");\n")
}

func (d *drafter) renderModel(p *page, name string) {
	p.printf("\n")
	uri := literal(d.ModelURI)
	switch server, err := url.Parse(d.ModelURI); {
	case strings.Contains(d.ModelURI, "://") && (err != nil || server.User != nil || server.RawQuery != ""):
		uri = "'${MODEL_URI}'"
		p.comment("The server's address may hold a secret, so it is not written here: set MODEL_URI to it.")
	case !strings.ContainsAny(d.ModelURI, "${}"):
		uri = "'${MODEL_URI:-" + uri[1:len(uri)-1] + "}'"
		p.comment("MODEL_URI, if set, names another file or a server. A file's path starts from this file's folder.")
	}
	if d.Signature.Features != 0 {
		p.comment("The model takes its inputs in this order.")
	}
	var inputs []string
	for _, in := range d.inputs {
		inputs = append(inputs, identifier(in.name)+" "+spell(in.from.Type))
	}
	p.printf("CREATE MODEL %s (\n", name)
	p.list(inputs)
	p.printf(") RETURNS %s WITH (URI = %s);\n", d.Signature.Returns, uri)
}

func (d *drafter) modelName() string {
	if strings.Contains(d.ModelURI, "://") {
		return "model"
	}
	return NameFrom(strings.TrimSuffix(path.Base(d.ModelURI), path.Ext(d.ModelURI)), "model")
}

// predictCall names the columns of those inputs that do not bind by name.
func (d *drafter) predictCall(model string) string {
	arguments := []string{model}
	for _, in := range d.inputs {
		if in.name != in.from.Name {
			arguments = append(arguments, identifier(in.name)+" => "+identifier(in.from.Name))
		}
	}
	return "PREDICT(" + strings.Join(arguments, ", ") + ")"
}

// tableName spells name or schema.name, in lower case as SQL would take them.
func tableName(name string) string {
	parts := strings.SplitN(strings.ToLower(name), ".", 2)
	for i := range parts {
		parts[i] = identifier(parts[i])
	}
	return strings.Join(parts, ".")
}

// spell is Type.String with quotes around the names that need them.
func spell(t data.Type) string {
	switch t.Kind {
	case data.Array:
		return "ARRAY<" + spell(*t.Elem) + ">"
	case data.Struct:
		var fields []string
		for _, field := range t.Fields {
			fields = append(fields, identifier(field.Name)+" "+spell(field.Type))
		}
		return "STRUCT<" + strings.Join(fields, ", ") + ">"
	default:
		return t.String()
	}
}
