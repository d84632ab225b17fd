package pipeline

import (
	"strings"
)

// Expr is a run of tokens with balanced brackets. PostgreSQL parses it, so that
// every expression of PostgreSQL's works.
type Expr []Token

// At returns a token, or the zero Token outside the expression.
func (e Expr) At(i int) Token {
	if i < 0 || i >= len(e) {
		return Token{}
	}
	return e[i]
}

// Skip returns the index after the token at i or, if that opens a bracket,
// after the one that closes it.
func (e Expr) Skip(i int) int {
	for depth := 0; i < len(e); i++ {
		if e[i].Is("(", "[") {
			depth++
		} else if e[i].Is(")", "]") {
			depth--
		}
		if depth <= 0 {
			return i + 1
		}
	}
	return len(e)
}

// Inside returns what the bracket at i encloses.
func (e Expr) Inside(i int) Expr { return e[i+1 : max(i+1, e.Skip(i)-1)] }

// Find returns the index of the first token outside brackets that begins these
// words or symbols, or -1.
func (e Expr) Find(values ...string) int {
	for i := 0; i < len(e); i = e.Skip(i) {
		if e[i:].HasPrefix(values...) {
			return i
		}
	}
	return -1
}

// HasPrefix reports whether the expression begins with these words or symbols.
func (e Expr) HasPrefix(values ...string) bool {
	for i, value := range values {
		if !e.At(i).Is(value) {
			return false
		}
	}
	return true
}

// Split cuts the expression at each separator outside brackets.
func (e Expr) Split(separator string) []Expr {
	if len(e) == 0 {
		return nil
	}
	var parts []Expr
	for i := e.Find(separator); i >= 0; i = e.Find(separator) {
		parts, e = append(parts, e[:i]), e[i+1:]
	}
	return append(parts, e)
}

// String returns the expression as written, on one line and without comments.
func (e Expr) String() string {
	var text strings.Builder
	for i, token := range e {
		if i > 0 && token.Spaced {
			text.WriteByte(' ')
		}
		text.WriteString(token.Text)
	}
	return text.String()
}

// Canonical is the same for expressions that differ only in comments, spacing
// and the case of words.
func (e Expr) Canonical() string {
	words := make([]string, len(e))
	for i, token := range e {
		if words[i] = token.Text; token.Kind == Word {
			words[i] = token.Value
		}
	}
	return strings.Join(words, " ")
}

// Quote spells a name for PostgreSQL.
func Quote(name string) string { return `"` + strings.ReplaceAll(name, `"`, `""`) + `"` }

// Name is the name of a stream or a table.
type Name struct {
	Pos          Position
	Schema, Name string
}

// SQL spells the name for PostgreSQL.
func (n Name) SQL() string { return n.spell(Quote) }

// String spells the name for people, with quotes only where they matter.
func (n Name) String() string {
	return n.spell(func(part string) string {
		if part == foldName(part) && span(part, isNamePart) == len(part) {
			return part
		}
		return Quote(part)
	})
}

func (n Name) spell(quote func(string) string) string {
	if n.Schema == "" {
		return quote(n.Name)
	}
	return quote(n.Schema) + "." + quote(n.Name)
}
