package data

// Column holds one value a row in flat vectors, so that a batch costs a few
// allocations however many records it has. A null keeps its place in them.
type Column struct {
	Field
	Null   []bool
	Ints   []int64
	Floats []float64
	Bytes  []byte
	Elem   *Column
	Ends   []int // where each row ends in Bytes or Elem
}

type storage uint8

const (
	inInts storage = iota
	inFloats
	inBytes
	inElem
)

func (k Kind) storage() storage {
	switch k {
	case Double:
		return inFloats
	case Decimal, Varchar, Bytes, Struct:
		return inBytes
	case Array:
		return inElem
	default:
		return inInts
	}
}

// NewColumn returns an empty column with room for that many rows.
func NewColumn(field Field, rows int) *Column {
	c := &Column{Field: field, Null: make([]bool, 0, rows)}
	switch field.Type.Kind.storage() {
	case inInts:
		c.Ints = make([]int64, 0, rows)
	case inFloats:
		c.Floats = make([]float64, 0, rows)
	case inElem:
		c.Elem = NewColumn(Field{Name: field.Name, Type: *field.Type.Elem}, rows)
		fallthrough
	case inBytes:
		c.Ends = make([]int, 0, rows)
	}
	return c
}

// Len returns the number of rows.
func (c *Column) Len() int { return len(c.Null) }

// AppendInt adds a BOOLEAN, INT, BIGINT, DATE or TIMESTAMP.
func (c *Column) AppendInt(v int64) {
	c.Ints, c.Null = append(c.Ints, v), append(c.Null, false)
}

// AppendFloat adds a DOUBLE.
func (c *Column) AppendFloat(v float64) {
	c.Floats, c.Null = append(c.Floats, v), append(c.Null, false)
}

// AppendBytes adds a copy of a DECIMAL, VARCHAR, BYTES or STRUCT.
func (c *Column) AppendBytes(v []byte) {
	c.Bytes = append(c.Bytes, v...)
	c.EndRow()
}

// AppendString is AppendBytes for a string.
func (c *Column) AppendString(v string) {
	c.Bytes = append(c.Bytes, v...)
	c.EndRow()
}

// EndRow makes a row of what has been added to Bytes or Elem since the last row.
func (c *Column) EndRow() {
	end := len(c.Bytes)
	if c.Elem != nil {
		end = c.Elem.Len()
	}
	c.Ends, c.Null = append(c.Ends, end), append(c.Null, false)
}

// AppendNull adds a null.
func (c *Column) AppendNull() {
	switch c.Type.Kind.storage() {
	case inInts:
		c.AppendInt(0)
	case inFloats:
		c.AppendFloat(0)
	case inBytes, inElem:
		c.EndRow()
	}
	c.Null[len(c.Null)-1] = true
}

// AppendFrom adds a row of another column of the same type.
func (c *Column) AppendFrom(from *Column, row int) {
	switch c.Type.Kind.storage() {
	case inInts:
		c.AppendInt(from.Ints[row])
	case inFloats:
		c.AppendFloat(from.Floats[row])
	case inBytes:
		c.AppendBytes(from.BytesAt(row))
	case inElem:
		for i, end := from.Bounds(row); i < end; i++ {
			c.Elem.AppendFrom(from.Elem, i)
		}
		c.EndRow()
	}
	c.Null[len(c.Null)-1] = from.Null[row]
}

// Bounds returns where a row starts and ends in Bytes or Elem.
func (c *Column) Bounds(row int) (start, end int) {
	if row > 0 {
		start = c.Ends[row-1]
	}
	return start, c.Ends[row]
}

// BytesAt returns a row of Bytes without copying it.
func (c *Column) BytesAt(row int) []byte {
	start, end := c.Bounds(row)
	return c.Bytes[start:end:end]
}

// Truncate keeps that many rows, and drops a half-built one too.
func (c *Column) Truncate(rows int) {
	c.Null = c.Null[:rows]
	switch c.Type.Kind.storage() {
	case inInts:
		c.Ints = c.Ints[:rows]
	case inFloats:
		c.Floats = c.Floats[:rows]
	case inBytes, inElem:
		end := 0
		if rows > 0 {
			end = c.Ends[rows-1]
		}
		c.Ends = c.Ends[:rows]
		if c.Elem != nil {
			c.Elem.Truncate(end)
		} else {
			c.Bytes = c.Bytes[:end]
		}
	}
}

// Take returns a new column of the given rows.
func (c *Column) Take(rows []int) *Column {
	taken := NewColumn(c.Field, len(rows))
	for _, row := range rows {
		taken.AppendFrom(c, row)
	}
	return taken
}

// Named returns the same values under another name.
func (c *Column) Named(name string) *Column {
	named := *c
	named.Name = name
	return &named
}
