package decode

import (
	"context"
	"encoding/base64"
	"slices"
	"strings"

	"github.com/bufbuild/protocompile"
	"github.com/bufbuild/protocompile/parser"
	"github.com/bufbuild/protocompile/reporter"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"

	// A registry takes these files as known, and lists no reference for them.
	_ "google.golang.org/genproto/googleapis/type/calendarperiod"
	_ "google.golang.org/genproto/googleapis/type/color"
	_ "google.golang.org/genproto/googleapis/type/date"
	_ "google.golang.org/genproto/googleapis/type/datetime"
	_ "google.golang.org/genproto/googleapis/type/dayofweek"
	_ "google.golang.org/genproto/googleapis/type/decimal"
	_ "google.golang.org/genproto/googleapis/type/expr"
	_ "google.golang.org/genproto/googleapis/type/fraction"
	_ "google.golang.org/genproto/googleapis/type/interval"
	_ "google.golang.org/genproto/googleapis/type/latlng"
	_ "google.golang.org/genproto/googleapis/type/money"
	_ "google.golang.org/genproto/googleapis/type/month"
	_ "google.golang.org/genproto/googleapis/type/phone_number"
	_ "google.golang.org/genproto/googleapis/type/postaladdress"
	_ "google.golang.org/genproto/googleapis/type/quaternion"
	_ "google.golang.org/genproto/googleapis/type/timeofday"
)

// Confluent's own files are taken as known too. These declare the same wire format.
const (
	confluentDecimal = `syntax = "proto3"; package confluent.type;
		message Decimal { bytes value = 1; uint32 precision = 2; int32 scale = 3; }`
	confluentMeta = `syntax = "proto3"; package confluent; import "google/protobuf/descriptor.proto";
		message Meta { string doc = 1; map<string, string> params = 2; repeated string tags = 3; }
		extend google.protobuf.FileOptions { Meta file_meta = 1088; }
		extend google.protobuf.MessageOptions { Meta message_meta = 1088; }
		extend google.protobuf.FieldOptions { Meta field_meta = 1088; }
		extend google.protobuf.EnumOptions { Meta enum_meta = 1088; }
		extend google.protobuf.EnumValueOptions { Meta enum_value_meta = 1088; }`
)

// protoMessage is a message type, compiled.
type protoMessage struct {
	fields []protoField
	index  map[protowire.Number]int
	blank  []value         // the fields of an empty message
	nested []*protoMessage // in the order that message indexes count

	// collapse, if set, turns a well-known type's fields into the one value that they stand for.
	collapse func(fields []value) (value, error)
}

type protoField struct {
	number   protowire.Number
	kind     protoreflect.Kind
	wire     protowire.Type
	repeated bool
	isMap    bool
	message  *protoMessage
	symbols  map[int32][]byte
	rivals   []int // the other fields of its oneof
}

// compileProtobuf returns a file's top-level messages.
func compileProtobuf(ctx context.Context, root document, imports []document) ([]*protoMessage, error) {
	const rootName = "registered-schema.proto"
	files := map[string]string{
		"confluent/meta.proto": confluentMeta, "confluent/type/decimal.proto": confluentDecimal, "confluent/types/decimal.proto": confluentDecimal,
	}
	for _, doc := range imports {
		files[doc.name] = doc.Schema
	}
	files[rootName] = root.Schema
	compiler := protocompile.Compiler{Resolver: protocompile.WithStandardImports(protocompile.ResolverFunc(
		func(path string) (protocompile.SearchResult, error) { return findProto(files, path) },
	))}
	compiled, err := compiler.Compile(ctx, rootName)
	if err != nil {
		return nil, err
	}
	return protoNames{}.compileAll(compiled[0].Messages()), nil
}

func findProto(files map[string]string, path string) (found protocompile.SearchResult, err error) {
	text, ok := files[path]
	if !ok {
		if !strings.HasPrefix(path, "google/type/") {
			return found, protoregistry.NotFound
		}
		known, err := protoregistry.GlobalFiles.FindFileByPath(path)
		if err == nil {
			found.Proto = protodesc.ToFileDescriptorProto(known)
		}
		return found, err
	}
	// Some clients register a descriptor in base64, and some registries return it so.
	if descriptor, notBase64 := base64.StdEncoding.DecodeString(text); notBase64 == nil {
		found.Proto = new(descriptorpb.FileDescriptorProto)
		err = proto.Unmarshal(descriptor, found.Proto)
		found.Proto.Name = &path
		nameFieldsForJSON(found.Proto.GetMessageType())
		return found, err
	}
	handler := reporter.NewHandler(nil)
	syntax, err := parser.Parse(path, strings.NewReader(text), handler)
	if err != nil {
		return found, err
	}
	parsed, err := parser.ResultFromAST(syntax, false, handler)
	if err != nil {
		return found, err
	}
	found.Proto = parsed.FileDescriptorProto()
	settleMapEntries(found.Proto.GetMessageType())
	return found, nil
}

// nameFieldsForJSON adds what Python's descriptors lack and the compiler expects.
func nameFieldsForJSON(messages []*descriptorpb.DescriptorProto) {
	for _, m := range messages {
		for _, field := range m.GetField() {
			field.JsonName = field.Name
		}
		nameFieldsForJSON(m.GetNestedType())
	}
}

// settleMapEntries squares the nested messages behind maps with the registry's view of them.
func settleMapEntries(messages []*descriptorpb.DescriptorProto) {
	for _, m := range messages {
		// Message indexes count what the text shows, so the entries that map<…> implies go last.
		slices.SortStableFunc(m.GetNestedType(), func(a, b *descriptorpb.DescriptorProto) int {
			return int(oneIf(a.GetOptions().GetMapEntry()) - oneIf(b.GetOptions().GetMapEntry()))
		})
		settleMapEntries(m.GetNestedType())
		// The registry may print an entry with "option map_entry = true", which compilers refuse in text.
		options := m.GetOptions().GetUninterpretedOption()
		if i := slices.IndexFunc(options, func(o *descriptorpb.UninterpretedOption) bool {
			return o.GetName()[0].GetNamePart() == "map_entry" && o.GetIdentifierValue() == "true"
		}); i >= 0 {
			m.Options.MapEntry, m.Options.UninterpretedOption = new(true), slices.Delete(options, i, i+1)
		}
	}
}

// protoNames holds the messages compiled so far, since they may hold each other.
type protoNames map[protoreflect.FullName]*protoMessage

func (named protoNames) compileAll(descriptors protoreflect.MessageDescriptors) []*protoMessage {
	var messages []*protoMessage
	for i := range descriptors.Len() {
		messages = append(messages, named.compile(descriptors.Get(i)))
	}
	return messages
}

func (named protoNames) compile(d protoreflect.MessageDescriptor) *protoMessage {
	if known := named[d.FullName()]; known != nil {
		return known
	}
	m := &protoMessage{index: map[protowire.Number]int{}, collapse: collapser(d)}
	named[d.FullName()] = m
	for i := range d.Fields().Len() {
		fd := d.Fields().Get(i)
		f := protoField{number: fd.Number(), kind: fd.Kind(), wire: wireType(fd.Kind()), repeated: fd.IsList(), isMap: fd.IsMap()}
		if fd.Message() != nil {
			f.message = named.compile(fd.Message())
		}
		if fd.Enum() != nil {
			f.symbols = symbols(fd.Enum().Values())
		}
		for j := 0; fd.ContainingOneof() != nil && j < fd.ContainingOneof().Fields().Len(); j++ {
			if rival := fd.ContainingOneof().Fields().Get(j).Index(); rival != i {
				f.rivals = append(f.rivals, rival)
			}
		}
		m.fields, m.blank, m.index[f.number] = append(m.fields, f), append(m.blank, f.blank(fd)), i
	}
	m.nested = named.compileAll(d.Messages())
	return m
}

func symbols(values protoreflect.EnumValueDescriptors) map[int32][]byte {
	names := map[int32][]byte{}
	for i := values.Len() - 1; i >= 0; i-- { // of two names for a number, the first stands
		names[int32(values.Get(i).Number())] = []byte(values.Get(i).Name())
	}
	return names
}

// blank returns what a field holds when a record leaves it out. Writers leave
// out zeros, so it is a null only where the schema can tell the two apart.
func (f *protoField) blank(d protoreflect.FieldDescriptor) value {
	v := value{name: []byte(d.Name())}
	switch {
	case f.isMap:
		v.kind = object
	case f.repeated:
		v.kind = array
	case f.message != nil, d.ContainingOneof() != nil:
	case !d.HasPresence() || d.HasDefault() || d.ContainingMessage().IsMapEntry():
		switch fallback := d.Default().Interface().(type) {
		case bool:
			v.kind, v.n = boolean, oneIf(fallback)
		case int32, int64:
			v.kind, v.n = integer, d.Default().Int()
		case uint32, uint64:
			v.kind, v.bytes = numeral, []byte(d.Default().String())
		case float32:
			v.setFloat(single, float64(fallback))
		case float64:
			v.setFloat(double, fallback)
		case string:
			v.kind, v.bytes = text, []byte(fallback)
		case []byte:
			v.kind, v.bytes = binary, fallback
		case protoreflect.EnumNumber:
			v.kind, v.bytes = text, f.symbols[int32(fallback)]
		}
	}
	return v
}

func wireType(k protoreflect.Kind) protowire.Type {
	switch k {
	case protoreflect.DoubleKind, protoreflect.Fixed64Kind, protoreflect.Sfixed64Kind:
		return protowire.Fixed64Type
	case protoreflect.FloatKind, protoreflect.Fixed32Kind, protoreflect.Sfixed32Kind:
		return protowire.Fixed32Type
	case protoreflect.StringKind, protoreflect.BytesKind, protoreflect.MessageKind:
		return protowire.BytesType
	case protoreflect.GroupKind:
		return protowire.StartGroupType
	default:
		return protowire.VarintType
	}
}
