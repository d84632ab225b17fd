package pipeline

import (
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/sluice-ml/sluice/function/data"
)

func sourceOptions() []string {
	return []string{
		"KAFKA_TOPIC", "PUBSUB_SUBSCRIPTION", "VALUE_FORMAT", "VALUE_DELIMITER", "TIMESTAMP", "TIMESTAMP_FORMAT", "PARTITIONS",
		"IDLE_TIMEOUT", "MAX_DISORDER", "DEDUP_ATTRIBUTE", "DEDUP_COLUMN",
	}
}

// FieldNames returns the names of some fields.
func FieldNames(fields []data.Field) []string {
	names := make([]string, len(fields))
	for i, field := range fields {
		names[i] = field.Name
	}
	return names
}

// IsReserved reports whether sluice gives a column of that name its own meaning.
func IsReserved(name string) bool {
	return strings.HasPrefix(name, ReservedPrefix) || slices.Contains(FieldNames(RowColumns()), name)
}

func (p *parser) source(s Statement) *Source {
	source := &Source{Pos: s.Pos, Name: p.unqualified(p.created()), Format: JSON, Delimiter: ',', IdleTimeout: DefaultIdleTimeout}
	var key []Token
	p.list(func() {
		name := p.peek()
		if p.accept("primary", "key") {
			p.list(func() { key = append(key, p.name("a column's name")) })
			return
		}
		if name.IsName() && IsReserved(name.Value) {
			p.fail(name.Pos, "%s is a name that sluice keeps for itself; every stream has the ROW columns without declaring them", name.Text)
		}
		source.Columns = append(source.Columns, p.field(source.Columns, 0))
		if p.accept("primary", "key") {
			key = append(key, name)
		}
		if p.peek().Is("key") {
			p.fail(p.peek().Pos, "a stream has no KEY column; read the record's key as ROWKEY")
		}
	})
	for _, name := range key {
		column := p.column(source, Option{Pos: name.Pos, Value: name.Value})
		if slices.Contains(source.Key, column.Name) {
			p.fail(name.Pos, "%s is in the primary key twice; remove one", name.Text)
		}
		source.Key = append(source.Key, column.Name)
	}
	if s.Kind == CreateKeyed && len(key) == 0 {
		p.fail(s.Pos, "a table that is kept from a topic needs a key; mark its column with PRIMARY KEY")
	}
	if s.Kind == CreateStream && len(key) > 0 {
		p.fail(key[0].Pos, "a stream has no primary key; remove it, or write CREATE TABLE to keep the latest row of each key")
	}
	if !p.peek().Is("with") {
		p.unexpected("WITH (KAFKA_TOPIC = '…')")
	}
	options := p.options(sourceOptions()...)
	p.topics(source, options)
	for _, name := range sourceOptions() {
		if option, given := options[name]; given {
			p.sourceOption(source, name, option)
		}
	}
	return source
}

func (p *parser) topics(source *Source, options map[string]Option) {
	topics, kafka := options["KAFKA_TOPIC"]
	subscription, pubsub := options["PUBSUB_SUBSCRIPTION"]
	switch {
	case kafka == pubsub:
		p.fail(source.Pos, "%s needs one place to read from; give either KAFKA_TOPIC or PUBSUB_SUBSCRIPTION", source.Name)
	case pubsub && subscription.Value == "":
		p.fail(subscription.Pos, "PUBSUB_SUBSCRIPTION is empty; name a subscription")
	case pubsub:
		source.Topics, source.PubSub, source.MaxDisorder = []string{subscription.Value}, true, DefaultMaxDisorder
	default:
		legal := func(r rune) bool { return r < utf8.RuneSelf && (isNamePart(r) || r == '.' || r == '-') }
		for topic := range strings.SplitSeq(topics.Value, ",") {
			if topic = strings.TrimSpace(topic); topic == "" || span(topic, legal) < len(topic) {
				p.fail(topics.Pos, "%q is not a topic's name; use letters, digits, '.', '_' and '-', with commas between topics", topic)
			}
			if !slices.Contains(source.Topics, topic) {
				source.Topics = append(source.Topics, topic)
			}
		}
	}
}

const maxPartitions = 100_000

func (p *parser) sourceOption(source *Source, name string, option Option) {
	only := func(applies bool, where string) {
		if !applies {
			p.fail(option.Pos, "%s applies only %s; remove it", name, where)
		}
	}
	switch name {
	case "VALUE_FORMAT":
		formats := []string{string(JSON), string(Avro), string(Protobuf), string(Delimited), string(Raw)}
		format := strings.TrimSuffix(strings.ToUpper(option.Value), "_SR") // ksqlDB's JSON_SR
		if !slices.Contains(formats, format) {
			p.fail(option.Pos, "unknown VALUE_FORMAT %q; %s", option.Value, Suggest(format, formats))
		}
		source.Format = Format(format)
	case "VALUE_DELIMITER":
		only(source.Format == Delimited, "with VALUE_FORMAT = 'DELIMITED'")
		delimiter := []rune(strings.NewReplacer("TAB", "\t", `\t`, "\t", "SPACE", " ").Replace(option.Value))
		if len(delimiter) != 1 || strings.ContainsRune("\"\r\n", delimiter[0]) {
			p.fail(option.Pos, "VALUE_DELIMITER is one character other than a quote or a line break; write one such as ';', or 'TAB' or 'SPACE'")
			return
		}
		source.Delimiter = delimiter[0]
	case "TIMESTAMP":
		column := p.column(source, option)
		if kind := column.Type.Kind; p.err == nil && kind != data.Timestamp {
			p.fail(option.Pos, "the event-time column %s is %s; declare it as TIMESTAMP, which also reads text and epoch numbers", column.Name, kind)
		}
		source.Timestamp = column.Name
	case "TIMESTAMP_FORMAT":
		source.TimestampFormat = option.Value
	case "PARTITIONS":
		only(!source.PubSub, "to a Kafka topic")
		if source.Partitions, _ = strconv.Atoi(option.Value); source.Partitions < 1 || source.Partitions > maxPartitions {
			p.fail(option.Pos, "PARTITIONS is %q; give the topic's number of partitions, from 1 to %d", option.Value, maxPartitions)
		}
	case "IDLE_TIMEOUT":
		if source.IdleTimeout = p.durationOf(option.Pos, option.Value); source.IdleTimeout < time.Second {
			p.fail(option.Pos, "IDLE_TIMEOUT is under a second, so a busy partition would pass for idle; lengthen it")
		}
	case "MAX_DISORDER":
		only(source.PubSub, "to Pub/Sub (on Kafka, set the window's GRACE PERIOD)")
		source.MaxDisorder = p.durationOf(option.Pos, option.Value)
	case "DEDUP_ATTRIBUTE":
		only(source.PubSub, "to Pub/Sub")
		source.DedupAttribute = option.Value
	case "DEDUP_COLUMN":
		only(source.PubSub && source.DedupAttribute == "", "to Pub/Sub, and in place of DEDUP_ATTRIBUTE")
		source.DedupColumn = p.column(source, option).Name
	}
}

// column finds the column that an option names: as written, or else in lower case.
func (p *parser) column(source *Source, option Option) data.Field {
	names := FieldNames(source.Columns)
	for _, name := range []string{option.Value, foldName(option.Value)} {
		if i := slices.Index(names, name); i >= 0 {
			return source.Columns[i]
		}
	}
	p.fail(option.Pos, "%s has no column %s; %s", source.Name, option.Value, Suggest(option.Value, names))
	return data.Field{}
}

func (p *parser) model(s Statement) *Model {
	model := &Model{Pos: s.Pos, Name: p.unqualified(p.created())}
	p.list(func() { model.Inputs = append(model.Inputs, p.field(model.Inputs, 0)) })
	p.expect("returns")
	model.Returns = p.dataType(0)
	if !p.peek().Is("with") {
		p.unexpected("WITH (URI = '…')")
	}
	model.Options = p.options()
	if model.URI = model.Options["URI"].Value; model.URI == "" {
		p.fail(s.Pos, "the model %s has no URI; name an ONNX file or a server, as in WITH (URI = 'model.onnx')", model.Name)
	}
	delete(model.Options, "URI")
	return model
}

// maxColumns keeps a stream, with the columns that sluice adds, within
// PostgreSQL's 1,600 to a table.
const maxColumns = 1500

func (p *parser) field(earlier []data.Field, depth int) data.Field {
	name := p.name("a column's name")
	if slices.ContainsFunc(earlier, func(f data.Field) bool { return f.Name == name.Value }) {
		p.fail(name.Pos, "%s is declared twice; remove or rename one", name.Text)
	}
	if len(earlier) == maxColumns {
		p.fail(name.Pos, "there are more than %d columns; declare only those in use, or an ARRAY", maxColumns)
	}
	return data.Field{Name: name.Value, Type: p.dataType(depth)}
}

const maxTypeDepth = 16

func (p *parser) dataType(depth int) data.Type {
	name := p.name("a type, such as DOUBLE or VARCHAR")
	if depth > maxTypeDepth {
		p.fail(name.Pos, "types are nested more than %d deep; declare only the fields in use", maxTypeDepth)
		return data.Type{Kind: data.Varchar}
	}
	t := data.Type{Kind: kindNamed(name.Value)}
	switch t.Kind {
	case 0:
		var known []string
		for kind := data.Boolean; kind <= data.Struct; kind++ {
			known = append(known, kind.String())
		}
		p.fail(name.Pos, "unknown type %s; %s", name.Text, Suggest(name.Value, known))
	case data.Array:
		p.expect("<")
		t = data.ArrayOf(p.dataType(depth + 1))
		p.closeAngle()
	case data.Struct:
		p.expect("<")
		for more := true; more; more = p.accept(",") {
			t.Fields = append(t.Fields, p.field(t.Fields, depth+1))
		}
		p.closeAngle()
	case data.Double:
		p.accept("precision")
	case data.Decimal, data.Varchar, data.Timestamp:
		if p.peek().Is("(") { // a size binds only in the table that stores the value
			p.at = p.tokens.Skip(p.at)
		}
	default:
	}
	if p.accept("[", "]") {
		return data.ArrayOf(t)
	}
	return t
}

// closeAngle takes one > from a run of them, which is a single token.
func (p *parser) closeAngle() {
	if token := p.peek(); token.Kind == Symbol && strings.HasPrefix(token.Text, ">>") {
		p.tokens = slices.Clone(p.tokens)
		token.Text, token.Value = token.Text[1:], token.Value[1:]
		token.Pos.Column++
		p.tokens[p.at] = token
		return
	}
	p.expect(">")
}

func kindNamed(name string) data.Kind {
	for kind := data.Boolean; kind <= data.Struct; kind++ {
		if strings.EqualFold(name, kind.String()) {
			return kind
		}
	}
	return map[string]data.Kind{
		"bool": data.Boolean, "integer": data.Int, "smallint": data.Int, "float": data.Double, "real": data.Double,
		"numeric": data.Decimal, "string": data.Varchar, "text": data.Varchar, "bytea": data.Bytes, "timestamptz": data.Timestamp,
	}[name]
}
