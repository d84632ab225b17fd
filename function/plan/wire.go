package plan

import (
	"encoding/binary"
	"encoding/hex"
	"errors"
	"math"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/sluice-ml/sluice/function/data"
	"github.com/sluice-ml/sluice/function/store"
)

// Times are microseconds since 1970. These two stand for the infinities.
const (
	never   = math.MinInt64
	forever = math.MaxInt64
)

// SQLType names the PostgreSQL type that holds a declared type.
func SQLType(t data.Type) string {
	if t.Kind == data.Array {
		return SQLType(*t.Elem) + "[]"
	}
	return [...]string{
		data.Boolean: "boolean", data.Int: "integer", data.BigInt: "bigint", data.Double: "double precision",
		data.Decimal: "numeric", data.Varchar: "text", data.Bytes: "bytea", data.Date: "date",
		data.Timestamp: "timestamp", data.Struct: "jsonb",
	}[t.Kind]
}

// typeOf returns the type that holds PostgreSQL's values, and whether they are
// read in binary. Any type that is not listed is carried as its text.
func typeOf(oid uint32) (_ data.Type, inBinary bool) {
	for _, known := range []struct {
		kind          data.Kind
		scalar, array uint32
	}{
		{data.Boolean, pgtype.BoolOID, pgtype.BoolArrayOID},
		{data.Int, pgtype.Int2OID, pgtype.Int2ArrayOID},
		{data.Int, pgtype.Int4OID, pgtype.Int4ArrayOID},
		{data.BigInt, pgtype.Int8OID, pgtype.Int8ArrayOID},
		{data.Double, pgtype.Float4OID, pgtype.Float4ArrayOID},
		{data.Double, pgtype.Float8OID, pgtype.Float8ArrayOID},
		{data.Varchar, pgtype.TextOID, pgtype.TextArrayOID},
		{data.Varchar, pgtype.VarcharOID, pgtype.VarcharArrayOID},
		{data.Bytes, pgtype.ByteaOID, pgtype.ByteaArrayOID},
		{data.Bytes, pgtype.TIDOID, pgtype.TIDArrayOID},
		{data.Date, pgtype.DateOID, pgtype.DateArrayOID},
		{data.Timestamp, pgtype.TimestampOID, pgtype.TimestampArrayOID},
		{data.Timestamp, pgtype.TimestamptzOID, pgtype.TimestamptzArrayOID},
		{data.Struct, pgtype.JSONBOID, pgtype.JSONBArrayOID},
	} {
		switch oid {
		case known.scalar:
			return data.Type{Kind: known.kind}, true
		case known.array:
			return data.ArrayOf(data.Type{Kind: known.kind}), true
		}
	}
	switch oid {
	case pgtype.NumericOID:
		return data.Type{Kind: data.Decimal}, false
	case pgtype.JSONOID:
		return data.Type{Kind: data.Struct}, false
	default:
		return data.Type{Kind: data.Varchar}, false
	}
}

var errDimensions = errors.New("an expression gave an array of several dimensions; wrap it in to_jsonb()")

// appendValue adds a value that PostgreSQL sent in the form that typeOf asks for.
func appendValue(c *data.Column, value []byte) error {
	switch kind := c.Type.Kind; {
	case value == nil:
		c.AppendNull()
	case kind == data.Array:
		return appendArray(c, value)
	case kind == data.Struct && value[0] == 1: // jsonb's version, which no JSON text begins with
		c.AppendBytes(value[1:])
	case c.Ends != nil:
		c.AppendBytes(value)
	case kind == data.Double && len(value) == 4:
		c.AppendFloat(float64(math.Float32frombits(binary.BigEndian.Uint32(value))))
	case kind == data.Double:
		c.AppendFloat(math.Float64frombits(binary.BigEndian.Uint64(value)))
	case kind == data.Date:
		c.AppendInt(int64(int32(binary.BigEndian.Uint32(value))) + store.EpochDays)
	case kind == data.Timestamp:
		c.AppendInt(shift(int64(binary.BigEndian.Uint64(value)), store.EpochMicros))
	default:
		n := int64(int8(value[0]))
		for _, b := range value[1:] {
			n = n<<8 | int64(b)
		}
		c.AppendInt(n)
	}
	return nil
}

func appendArray(c *data.Column, value []byte) error {
	const header = 20 // of one dimension; an empty array has none
	if binary.BigEndian.Uint32(value) > 1 {
		return errDimensions
	}
	for value = value[min(header, len(value)):]; len(value) > 0; {
		var element []byte
		length := binary.BigEndian.Uint32(value)
		if value = value[4:]; length != math.MaxUint32 {
			element, value = value[:length], value[length:]
		}
		if err := appendValue(c.Elem, element); err != nil {
			return err
		}
	}
	c.EndRow()
	return nil
}

// shift moves a time, unless it is infinite.
func shift(t, by int64) int64 {
	if t == never || t == forever {
		return t
	}
	return t + by
}

func timeParameter(t int64) []byte {
	return binary.BigEndian.AppendUint64(nil, uint64(shift(t, -store.EpochMicros)))
}

// arrayParameter sends a column as one array. An array cannot hold arrays of
// different lengths, so those travel as text, as do decimals, which are text here.
func arrayParameter(c *data.Column) (oid uint32, value []byte, err error) {
	text := data.Field{Name: c.Name, Type: data.Type{Kind: data.Varchar}}
	switch c.Type.Kind {
	case data.Decimal:
		c = &data.Column{Field: text, Null: c.Null, Bytes: c.Bytes, Ends: c.Ends}
	case data.Array:
		literals := data.NewColumn(text, c.Len())
		for row := range c.Len() {
			literals.Bytes = appendLiteral(literals.Bytes, c, row)
			literals.EndRow()
		}
		literals.Null, c = c.Null, literals
	default:
	}
	return store.BinaryArray(c)
}

// tidParameter sends the addresses of rows, which were read as bytes.
func tidParameter(addresses [][]byte) []byte {
	var value []byte
	for _, word := range []int{1, 0, pgtype.TIDOID, len(addresses), 1} { // dimensions, flags, type, length, lower bound
		value = binary.BigEndian.AppendUint32(value, uint32(word))
	}
	for _, address := range addresses {
		value = append(append(value, 0, 0, 0, 6), address...)
	}
	return value
}

// appendLiteral writes a value as it stands inside an array's text.
func appendLiteral(text []byte, c *data.Column, row int) []byte {
	switch kind := c.Type.Kind; {
	case c.Null[row]:
		return append(text, "NULL"...)
	case kind == data.Array:
		text = append(text, '{')
		start, end := c.Bounds(row)
		for i := start; i < end; i++ {
			if i > start {
				text = append(text, ',')
			}
			text = appendLiteral(text, c.Elem, i)
		}
		return append(text, '}')
	case kind == data.Bytes:
		return hex.AppendEncode(append(text, `\\x`...), c.BytesAt(row))
	case c.Ends != nil:
		text = append(text, '"')
		for _, b := range c.BytesAt(row) {
			if b == '"' || b == '\\' {
				text = append(text, '\\')
			}
			text = append(text, b)
		}
		return append(text, '"')
	default:
		return appendText(text, c, row)
	}
}

// appendText writes a scalar that is not null.
func appendText(text []byte, c *data.Column, row int) []byte {
	switch c.Type.Kind {
	case data.Boolean:
		return strconv.AppendBool(text, c.Ints[row] != 0)
	case data.Int, data.BigInt:
		return strconv.AppendInt(text, c.Ints[row], 10)
	case data.Double:
		return strconv.AppendFloat(text, c.Floats[row], 'g', -1, 64)
	case data.Date:
		return time.Unix(0, 0).UTC().AddDate(0, 0, int(c.Ints[row])).AppendFormat(text, time.DateOnly)
	case data.Timestamp:
		return time.UnixMicro(c.Ints[row]).UTC().AppendFormat(text, data.TimestampLayout)
	case data.Array:
		return appendLiteral(text, c, row)
	default:
		return append(text, c.BytesAt(row)...)
	}
}
