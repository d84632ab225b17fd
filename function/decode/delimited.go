package decode

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"unicode/utf8"

	"github.com/sluice-ml/sluice/function/data"
)

var (
	errOpenQuote = errors.New("a quoted field of the record is not closed: end it with a quote, and double any quote within it")
	errLines     = errors.New("the record has several lines: send one line a record, and put a field that has a line break in quotes")
	errHeader    = errors.New("the record is a header line, which names the columns: have the producer leave it out")
)

// readDelimited reads one line of CSV, whose fields are the columns in order.
// encoding/csv cannot tell "" from nothing, and allocates for each line.
func (r *reader) readDelimited(input []byte) (ref, error) {
	d := r.decoder
	delimiter := utf8.AppendRune(r.digits[:0], cmp.Or(d.source.Delimiter, ','))
	line := bytes.TrimRight(bytes.TrimPrefix(input, []byte(byteOrderMark)), "\r\n")
	simple := bytes.IndexByte(line, '"') < 0 && bytes.IndexByte(line, '\n') < 0 && len(delimiter) == 1

	root := r.add(nil)
	r.at(root).kind = object
	count := 0
	for rest, more := line, true; more; count++ {
		if err := r.room(1); err != nil {
			return none, err
		}
		v := r.at(r.addTo(root, nil))
		var err error
		if simple {
			rest, more = cutSimpleField(v, rest, delimiter[0])
		} else if rest, more, err = r.cutField(v, rest, delimiter); err != nil {
			return none, err
		}
	}
	// A table's key may be in the record's key alone.
	if count != len(d.names) && count != len(d.others) {
		return none, fmt.Errorf("the record %s has %d fields, and %s has %d columns: declare one for each field, in order, "+
			"or set VALUE_DELIMITER if it is not %q", quote(line), count, d.source.Name, len(d.names), delimiter)
	}
	return root, r.nameFields(root, count)
}

func cutSimpleField(v *value, line []byte, delimiter byte) (rest []byte, more bool) {
	end := 0
	for end < len(line) && line[end] != delimiter {
		end++
	}
	if end > 0 {
		v.kind, v.bytes = text, line[:end]
	}
	return line[min(end+1, len(line)):], end < len(line)
}

func (r *reader) cutField(v *value, line, delimiter []byte) (rest []byte, more bool, err error) {
	rest, quoted := bytes.CutPrefix(line, []byte(`"`))
	if !quoted {
		if v.bytes, rest, more = bytes.Cut(line, delimiter); len(v.bytes) > 0 {
			v.kind = text
		}
		if bytes.IndexByte(v.bytes, '\n') >= 0 {
			err = errLines
		}
		return rest, more, err
	}
	content := r.spare
	for doubled := true; doubled; {
		piece, after, closed := bytes.Cut(rest, []byte(`"`))
		if !closed {
			return nil, false, errOpenQuote
		}
		content = append(content, piece...)
		if rest, doubled = bytes.CutPrefix(after, []byte(`"`)); doubled {
			content = append(content, '"')
		}
	}
	v.kind, v.bytes = text, r.keep(content)
	if rest, more = bytes.CutPrefix(rest, delimiter); !more && len(rest) > 0 {
		err = fmt.Errorf("the record has %s after a field's closing quote: double any quote within a field, or set VALUE_DELIMITER", quote(rest))
	}
	return rest, more, err
}

// nameFields gives each field its column's name.
func (r *reader) nameFields(root ref, count int) error {
	d := r.decoder
	isHeader := count > 1
	for i := range count {
		column, v := i, r.at(root+1+ref(i))
		if count != len(d.names) {
			column = d.others[i]
		}
		v.name = d.names[column]
		isHeader = isHeader && bytes.EqualFold(bytes.TrimSpace(v.bytes), v.name)
		// Writers that quote every field write "" for a missing number.
		if len(v.bytes) == 0 && r.columns.targets[column].kind != data.Varchar && r.columns.targets[column].kind != data.Bytes {
			v.kind = null
		}
	}
	if isHeader {
		return errHeader
	}
	return nil
}
