package data

import "strings"

// Kind is a type without its parameters.
type Kind uint8

// The kinds. The comments name the vector of Column that holds the values.
const (
	Boolean   Kind = iota + 1 // Ints: 0 or 1
	Int                       // Ints, within 32 bits
	BigInt                    // Ints
	Double                    // Floats
	Decimal                   // Bytes: plain decimal digits, such as -1.50
	Varchar                   // Bytes: UTF-8 without NUL
	Bytes                     // Bytes
	Date                      // Ints: days since 1970
	Timestamp                 // Ints: microseconds since 1970, UTC
	Array                     // Elem
	Struct                    // Bytes: a JSON object of the declared fields
)

var kindNames = [...]string{
	Boolean: "BOOLEAN", Int: "INT", BigInt: "BIGINT", Double: "DOUBLE", Decimal: "DECIMAL", Varchar: "VARCHAR",
	Bytes: "BYTES", Date: "DATE", Timestamp: "TIMESTAMP", Array: "ARRAY", Struct: "STRUCT",
}

func (k Kind) String() string { return kindNames[k] }

// Type is a column's declared type.
type Type struct {
	Kind   Kind
	Elem   *Type   // of an ARRAY
	Fields []Field // of a STRUCT
}

// Field is a name with a type.
type Field struct {
	Name string
	Type Type
}

// ArrayOf returns the type ARRAY<elem>.
func ArrayOf(elem Type) Type { return Type{Kind: Array, Elem: &elem} }

// String spells the type as the pipeline file does.
func (t Type) String() string {
	switch t.Kind {
	case Array:
		return "ARRAY<" + t.Elem.String() + ">"
	case Struct:
		fields := make([]string, len(t.Fields))
		for i, field := range t.Fields {
			fields[i] = field.Name + " " + field.Type.String()
		}
		return "STRUCT<" + strings.Join(fields, ", ") + ">"
	default:
		return t.Kind.String()
	}
}
