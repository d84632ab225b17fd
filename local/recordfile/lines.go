package recordfile

import (
	"bufio"
	"bytes"
	"errors"
	"io"
)

// byteOrderMark turns up inside a stream when files are joined with cat.
const byteOrderMark = "\ufeff"

type lineReader struct {
	input *bufio.Reader
	line  int
	long  []byte // a line that outgrew the input's buffer
}

func (r *lineReader) next() (Record, error) {
	for {
		r.line++
		text, err := r.input.ReadSlice('\n')
		if errors.Is(err, bufio.ErrBufferFull) {
			r.long = append(r.long[:0], text...)
			for errors.Is(err, bufio.ErrBufferFull) {
				text, err = r.input.ReadSlice('\n')
				r.long = append(r.long, text...)
			}
			text = r.long
		}
		if err != nil && !errors.Is(err, io.EOF) {
			return Record{}, lineError{r.line, err}
		}
		text = bytes.TrimPrefix(bytes.TrimSuffix(text, []byte{'\n'}), []byte(byteOrderMark))
		if len(bytes.TrimSpace(text)) > 0 {
			return Record{Value: text, Line: r.line}, nil
		}
		if err != nil {
			return Record{}, io.EOF
		}
	}
}

func (r *lineReader) nextJSON() (Record, error) {
	record, err := r.next()
	if err != nil {
		return record, err
	}
	// Lines cut out of an array keep their commas.
	record.Value = bytes.TrimSuffix(bytes.TrimSpace(record.Value), []byte{','})
	return record, checkJSON(record)
}
