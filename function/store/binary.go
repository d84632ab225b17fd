package store

import (
	"encoding/binary"
	"fmt"
	"math"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/sluice-ml/sluice/function/data"
)

// PostgreSQL counts from 2000-01-01.
const (
	EpochDays   = 10957
	EpochMicros = EpochDays * 24 * 60 * 60 * 1e6
)

// An encoder appends a non-null value in PostgreSQL's binary form, with its length.
type encoder func(buf []byte, c *data.Column, row int) ([]byte, error)

type conversion struct {
	from data.Kind
	to   uint32
}

// encoders lists the conversions that mean the same here as in an INSERT.
var encoders = map[conversion]encoder{
	{data.Boolean, pgtype.BoolOID}:          appendBool,
	{data.Int, pgtype.Int2OID}:              appendInt2,
	{data.Int, pgtype.Int4OID}:              appendInt4,
	{data.Int, pgtype.Int8OID}:              appendInt8,
	{data.Int, pgtype.Float8OID}:            appendIntAsFloat8,
	{data.BigInt, pgtype.Int2OID}:           appendInt2,
	{data.BigInt, pgtype.Int4OID}:           appendInt4,
	{data.BigInt, pgtype.Int8OID}:           appendInt8,
	{data.BigInt, pgtype.Float8OID}:         appendIntAsFloat8,
	{data.Double, pgtype.Float4OID}:         appendFloat4,
	{data.Double, pgtype.Float8OID}:         appendFloat8,
	{data.Decimal, pgtype.NumericOID}:       appendNumeric,
	{data.Varchar, pgtype.TextOID}:          appendBytes,
	{data.Varchar, pgtype.VarcharOID}:       appendBytes,
	{data.Varchar, pgtype.BPCharOID}:        appendBytes,
	{data.Varchar, pgtype.JSONOID}:          appendBytes,
	{data.Varchar, pgtype.JSONBOID}:         appendJSONB,
	{data.Struct, pgtype.JSONOID}:           appendBytes,
	{data.Struct, pgtype.JSONBOID}:          appendJSONB,
	{data.Bytes, pgtype.ByteaOID}:           appendBytes,
	{data.Date, pgtype.DateOID}:             appendDate,
	{data.Timestamp, pgtype.TimestampOID}:   appendTimestamp,
	{data.Timestamp, pgtype.TimestamptzOID}: appendTimestamp,
}

// naturalOIDs gives each scalar kind's own type.
var naturalOIDs = map[data.Kind]uint32{
	data.Boolean: pgtype.BoolOID, data.Int: pgtype.Int4OID, data.BigInt: pgtype.Int8OID, data.Double: pgtype.Float8OID,
	data.Decimal: pgtype.NumericOID, data.Varchar: pgtype.TextOID, data.Bytes: pgtype.ByteaOID,
	data.Date: pgtype.DateOID, data.Timestamp: pgtype.TimestampOID, data.Struct: pgtype.JSONBOID,
}

// arrayOIDs maps an element's type to its array's.
var arrayOIDs = map[uint32]uint32{
	pgtype.BoolOID: pgtype.BoolArrayOID, pgtype.Int2OID: pgtype.Int2ArrayOID, pgtype.Int4OID: pgtype.Int4ArrayOID,
	pgtype.Int8OID: pgtype.Int8ArrayOID, pgtype.Float4OID: pgtype.Float4ArrayOID, pgtype.Float8OID: pgtype.Float8ArrayOID,
	pgtype.NumericOID: pgtype.NumericArrayOID, pgtype.TextOID: pgtype.TextArrayOID,
	pgtype.VarcharOID: pgtype.VarcharArrayOID, pgtype.ByteaOID: pgtype.ByteaArrayOID,
	pgtype.DateOID: pgtype.DateArrayOID, pgtype.TimestampOID: pgtype.TimestampArrayOID,
	pgtype.TimestamptzOID: pgtype.TimestamptzArrayOID, pgtype.JSONBOID: pgtype.JSONBArrayOID,
}

// encoderFor returns nil if only PostgreSQL can make the conversion.
func encoderFor(from data.Type, to uint32) encoder {
	if from.Kind != data.Array {
		return encoders[conversion{from.Kind, to}]
	}
	for elemOID, arrayOID := range arrayOIDs {
		if elem := encoders[conversion{from.Elem.Kind, elemOID}]; arrayOID == to && elem != nil {
			return elem.ofArrays(elemOID)
		}
	}
	return nil
}

func (e encoder) ofArrays(elemOID uint32) encoder {
	return func(buf []byte, c *data.Column, row int) ([]byte, error) {
		lengthAt := len(buf)
		start, end := c.Bounds(row)
		buf, err := e.appendArray(appendWord(buf, 0), c.Elem, start, end, elemOID)
		return withLength(buf, lengthAt), err
	}
}

func (e encoder) append(buf []byte, c *data.Column, row int) ([]byte, error) {
	if c.Null[row] {
		return appendWord(buf, -1), nil
	}
	return e(buf, c, row)
}

func (e encoder) appendArray(buf []byte, c *data.Column, start, end int, elemOID uint32) (_ []byte, err error) {
	const dimensions, flags, lowerBound = 1, 0, 1
	for _, word := range [...]int{dimensions, flags, int(elemOID), end - start, lowerBound} {
		buf = appendWord(buf, word)
	}
	for row := start; row < end && err == nil; row++ {
		buf, err = e.append(buf, c, row)
	}
	return buf, err
}

// BinaryArray returns a column of scalars as one array parameter in binary form.
func BinaryArray(c *data.Column) (oid uint32, value []byte, err error) {
	elemOID, ok := naturalOIDs[c.Type.Kind]
	if !ok {
		return 0, nil, fmt.Errorf("column %s: PostgreSQL has no arrays of %s", c.Name, c.Type)
	}
	value = make([]byte, 0, 20+12*c.Len()+len(c.Bytes))
	value, err = encoderFor(c.Type, elemOID).appendArray(value, c, 0, c.Len(), elemOID)
	return arrayOIDs[elemOID], value, err
}

func appendWord(buf []byte, v int) []byte { return binary.BigEndian.AppendUint32(buf, uint32(v)) }

func appendLong(buf []byte, v uint64) []byte {
	return binary.BigEndian.AppendUint64(appendWord(buf, 8), v)
}

// withLength fills in the word at that index with the count of bytes after it.
func withLength(buf []byte, at int) []byte {
	binary.BigEndian.PutUint32(buf[at:], uint32(len(buf)-at-4))
	return buf
}

func outOfRange(buf []byte, c *data.Column, row int, sqlType string) ([]byte, error) {
	return buf, fmt.Errorf("column %s: %s is out of range for type %s; widen the column", c.Name, c.AppendJSON(nil, row), sqlType)
}

func appendBool(buf []byte, c *data.Column, row int) ([]byte, error) {
	return append(appendWord(buf, 1), byte(c.Ints[row])), nil
}

func appendInt2(buf []byte, c *data.Column, row int) ([]byte, error) {
	v := c.Ints[row]
	if v != int64(int16(v)) {
		return outOfRange(buf, c, row, "smallint")
	}
	return binary.BigEndian.AppendUint16(appendWord(buf, 2), uint16(v)), nil
}

func appendInt4(buf []byte, c *data.Column, row int) ([]byte, error) {
	v := c.Ints[row]
	if v != int64(int32(v)) {
		return outOfRange(buf, c, row, "integer")
	}
	return appendWord(appendWord(buf, 4), int(v)), nil
}

func appendInt8(buf []byte, c *data.Column, row int) ([]byte, error) {
	return appendLong(buf, uint64(c.Ints[row])), nil
}

func appendIntAsFloat8(buf []byte, c *data.Column, row int) ([]byte, error) {
	return appendLong(buf, math.Float64bits(float64(c.Ints[row]))), nil
}

func appendFloat4(buf []byte, c *data.Column, row int) ([]byte, error) {
	v := c.Floats[row]
	narrow := float32(v)
	if math.IsInf(float64(narrow), 0) != math.IsInf(v, 0) || (narrow == 0) != (v == 0) {
		return outOfRange(buf, c, row, "real")
	}
	return binary.BigEndian.AppendUint32(appendWord(buf, 4), math.Float32bits(narrow)), nil
}

func appendFloat8(buf []byte, c *data.Column, row int) ([]byte, error) {
	return appendLong(buf, math.Float64bits(c.Floats[row])), nil
}

func appendNumeric(buf []byte, c *data.Column, row int) ([]byte, error) {
	var number pgtype.Numeric
	if err := number.Scan(string(c.BytesAt(row))); err != nil {
		return buf, fmt.Errorf("column %s: %w", c.Name, err)
	}
	plan := pgtype.NumericCodec{}.PlanEncode(nil, pgtype.NumericOID, pgtype.BinaryFormatCode, number)
	encoded, err := plan.Encode(number, appendWord(buf, 0))
	if err != nil {
		return buf, fmt.Errorf("column %s: %w", c.Name, err)
	}
	return withLength(encoded, len(buf)), nil
}

func appendBytes(buf []byte, c *data.Column, row int) ([]byte, error) {
	value := c.BytesAt(row)
	return append(appendWord(buf, len(value)), value...), nil
}

func appendJSONB(buf []byte, c *data.Column, row int) ([]byte, error) {
	const version = 1
	value := c.BytesAt(row)
	return append(append(appendWord(buf, 1+len(value)), version), value...), nil
}

func appendDate(buf []byte, c *data.Column, row int) ([]byte, error) {
	days := c.Ints[row] - EpochDays
	if days != int64(int32(days)) {
		return outOfRange(buf, c, row, "date")
	}
	return appendWord(appendWord(buf, 4), int(days)), nil
}

func appendTimestamp(buf []byte, c *data.Column, row int) ([]byte, error) {
	micros := c.Ints[row]
	if micros != math.MaxInt64 && micros != math.MinInt64 { // the infinities have no epoch
		micros -= EpochMicros
	}
	return appendLong(buf, uint64(micros)), nil
}
