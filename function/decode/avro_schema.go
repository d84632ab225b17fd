package decode

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/avro"
)

type avroKind uint8

const (
	avroNull avroKind = iota + 1
	avroBoolean
	avroLong
	avroFloat
	avroDouble
	avroBytes
	avroString
	avroFixed
	avroUUID // as a fixed
	avroEnum
	avroUnion
	avroRecord
	avroArray
	avroMap
)

// avroType is a writer's schema, compiled. The library checks schemas; records
// are read here, as it would allocate for every field.
type avroType struct {
	kind    avroKind
	meaning meaning
	scale   int16
	size    int
	names   [][]byte    // a record's fields or an enum's symbols
	types   []*avroType // a record's fields, a union's branches, or the one element
	aliases []avroAlias
}

// avroAlias is a former name of a record's field.
type avroAlias struct {
	name, field []byte
	lower       string
}

func compileAvro(root document, imports []document) (*avroType, error) {
	var cache avro.SchemaCache
	var compiled *avroType
	named := avroNames{}
	for i, doc := range append(slices.Clip(imports), root) {
		if i < len(imports) && slices.ContainsFunc(imports[:i], func(d document) bool { return d.Schema == doc.Schema }) {
			continue
		}
		parsed, err := parseAvro(&cache, doc.Schema)
		if err != nil {
			return nil, err
		}
		if compiled, err = named.compile(parsed.Root(), ""); err != nil {
			return nil, err
		}
	}
	return compiled, nil
}

// parseAvro leaves out the fields' defaults. They play no part in reading, and
// registries hold many that do not fit their types.
func parseAvro(cache *avro.SchemaCache, text string) (*avro.Schema, error) {
	var tree any
	if err := json.Unmarshal([]byte(text), &tree); err != nil {
		return nil, err
	}
	dropDefaults(tree)
	bare, err := json.Marshal(tree)
	if err != nil {
		return nil, err
	}
	return cache.Parse(string(bare), avro.WithLaxNames(nil))
}

func dropDefaults(tree any) {
	switch node := tree.(type) {
	case map[string]any:
		delete(node, "default")
		for _, child := range node {
			dropDefaults(child)
		}
	case []any:
		for _, child := range node {
			dropDefaults(child)
		}
	}
}

// avroNames holds the named types by their full names.
type avroNames map[string]*avroType

func (named avroNames) compile(node *avro.SchemaNode, namespace string) (*avroType, error) {
	t := &avroType{size: node.Size, kind: avroKindOf(node)}
	var parts []*avro.SchemaNode
	switch t.kind {
	case 0:
		for _, name := range []string{namespace + "." + node.Type, node.Type, "." + node.Type} {
			if known := named[name]; known != nil {
				return known, nil
			}
		}
		return nil, fmt.Errorf("the type %s is not defined", node.Type)
	case avroRecord, avroEnum, avroFixed, avroUUID:
		namespace = node.Namespace
		named[namespace+"."+node.Name[strings.LastIndex(node.Name, ".")+1:]] = t
		parts = t.setNames(node)
	case avroUnion:
		for i := range node.Branches {
			parts = append(parts, &node.Branches[i])
		}
	case avroArray:
		parts = append(parts, node.Items)
	case avroMap:
		parts = append(parts, node.Values)
	default:
	}
	for _, part := range parts {
		compiled, err := named.compile(part, namespace)
		if err != nil {
			return nil, err
		}
		t.types = append(t.types, compiled)
	}
	return t, t.setMeaning(node)
}

func avroKindOf(node *avro.SchemaNode) avroKind {
	if node.Type == "fixed" && node.LogicalType == "uuid" && node.OkLogicalType() {
		return avroUUID
	}
	return map[string]avroKind{
		"null": avroNull, "boolean": avroBoolean, "int": avroLong, "long": avroLong, "float": avroFloat, "double": avroDouble,
		"bytes": avroBytes, "string": avroString, "fixed": avroFixed, "enum": avroEnum, "union": avroUnion,
		"record": avroRecord, "error": avroRecord, "array": avroArray, "map": avroMap,
	}[node.Type]
}

// setNames copies symbols, or fields and their aliases, and returns the fields' types.
func (t *avroType) setNames(node *avro.SchemaNode) (types []*avro.SchemaNode) {
	if t.kind == avroEnum {
		for _, symbol := range node.Symbols {
			t.names = append(t.names, []byte(symbol))
		}
	}
	for i := 0; t.kind == avroRecord && i < len(node.Fields); i++ {
		field := &node.Fields[i]
		t.names, types = append(t.names, []byte(field.Name)), append(types, &field.Type)
		for _, alias := range field.Aliases {
			if !slices.ContainsFunc(node.Fields, func(f avro.SchemaField) bool { return strings.EqualFold(f.Name, alias) }) {
				t.aliases = append(t.aliases, avroAlias{[]byte(alias), t.names[i], strings.ToLower(alias)})
			}
		}
	}
	return types
}

func (t *avroType) setMeaning(node *avro.SchemaNode) error {
	if name, _ := node.Props["connect.name"].(string); t.kind == avroLong && connectMeaning(name).isTime() {
		t.meaning = connectMeaning(name)
	}
	if !node.OkLogicalType() {
		return nil
	}
	switch strings.TrimPrefix(node.LogicalType, "local-") {
	case "date":
		t.meaning = epochDays
	case "time-millis":
		t.meaning = dayMillis
	case "time-micros":
		t.meaning = dayMicros
	case "timestamp-millis":
		t.meaning = epochMillis
	case "timestamp-micros":
		t.meaning = epochMicros
	case "timestamp-nanos":
		t.meaning = epochNanos
	case "decimal":
		if node.Scale > maxDigits {
			return fmt.Errorf("a decimal's scale is over %d, which is the limit", maxDigits)
		}
		t.meaning, t.scale = unscaled, int16(node.Scale)
	}
	return nil
}
