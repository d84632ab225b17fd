package pipeline

import (
	"errors"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	textunicode "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// TokenKind is the class of a token.
type TokenKind uint8

// The classes of token. The zero Token stands for the end of a statement.
const (
	Word       TokenKind = iota + 1 // a keyword or an unquoted name
	QuotedName                      // "name", or `name` as in ksqlDB
	String
	Number
	Symbol // an operator or punctuation
)

// Token is one word, literal or symbol of SQL.
type Token struct {
	Kind  TokenKind
	Pos   Position
	Text  string // as written
	Value string // a word in lower case; a string or quoted name without its quotes

	// Spaced is set if space or a comment comes before it.
	Spaced bool

	offset int
}

// Is reports whether the token is one of these lower-case words or symbols.
func (t Token) Is(values ...string) bool {
	return (t.Kind == Word || t.Kind == Symbol) && slices.Contains(values, t.Value)
}

// IsName reports whether the token can name something.
func (t Token) IsName() bool { return t.Kind == Word || t.Kind == QuotedName }

// ErrUnclosed is wrapped by the error for text that ends inside a string, a
// quoted name or a comment, where a console should read another line.
var ErrUnclosed = errors.New("is never closed")

// MaxFileSize is the most bytes that Lex reads.
const MaxFileSize = 1 << 20

// maxNameLength is where PostgreSQL would silently cut a name short.
const maxNameLength = 63

const operatorCharacters = "+-*/<>=~!@#%^&|?"

// Lex splits SQL into tokens, dropping comments.
func Lex(file string, text []byte) ([]Token, error) {
	_, tokens, err := lex(file, text)
	return tokens, err
}

type lexer struct {
	text   string
	offset int
	pos    Position
}

func lex(file string, raw []byte) (text string, tokens []Token, err error) {
	l := lexer{pos: Position{File: file, Line: 1, Column: 1}}
	if len(raw) > MaxFileSize {
		return "", nil, l.pos.Errorf("the file has %d bytes and the limit is %d; load bulk data with psql instead", len(raw), MaxFileSize)
	}
	if raw, _, err = transform.Bytes(textunicode.BOMOverride(encoding.Nop.NewDecoder()), raw); err != nil {
		return "", nil, l.pos.Errorf("%w; save the file as UTF-8", err)
	}
	l.text = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(raw))
	if bad := strings.IndexFunc(l.text, func(r rune) bool { return r == 0 || r == utf8.RuneError }); bad >= 0 {
		l.advance(bad)
		return "", nil, l.pos.Errorf("this is not UTF-8 text; save the file as UTF-8")
	}
	for {
		before := l.offset
		if err := l.skipBlanks(); err != nil {
			return "", nil, err
		}
		if l.offset == len(l.text) {
			return l.text, tokens, nil
		}
		token, err := l.scan()
		if err != nil {
			return "", nil, err
		}
		token.Pos, token.offset, token.Spaced = l.pos, l.offset, l.offset > before
		tokens = append(tokens, token)
		l.advance(len(token.Text))
	}
}

func (l *lexer) advance(bytes int) {
	for _, r := range l.text[l.offset : l.offset+bytes] {
		if l.pos.Column++; r == '\n' {
			l.pos.Line, l.pos.Column = l.pos.Line+1, 1
		}
	}
	l.offset += bytes
}

// span returns the length of the prefix whose runes all pass the test.
func span(text string, test func(rune) bool) int {
	return len(text) - len(strings.TrimLeftFunc(text, test))
}

func (l *lexer) skipBlanks() error {
	for {
		l.advance(span(l.text[l.offset:], unicode.IsSpace))
		switch rest := l.text[l.offset:]; {
		case strings.HasPrefix(rest, "--"):
			l.advance(span(rest, func(r rune) bool { return r != '\n' }))
		case strings.HasPrefix(rest, "/*"):
			length := blockCommentLength(rest)
			if length < 0 {
				return l.pos.Errorf("this comment %w; end it with */", ErrUnclosed)
			}
			l.advance(length)
		default:
			return nil
		}
	}
}

func blockCommentLength(text string) int {
	depth := 0
	for i := 0; i+1 < len(text); i++ {
		switch text[i : i+2] {
		case "/*":
			depth, i = depth+1, i+1
		case "*/":
			if depth, i = depth-1, i+1; depth == 0 {
				return i + 1
			}
		}
	}
	return -1
}

func isDigit(r rune) bool     { return '0' <= r && r <= '9' }
func isNameStart(r rune) bool { return r == '_' || unicode.IsLetter(r) }
func isNamePart(r rune) bool  { return isNameStart(r) || unicode.IsDigit(r) || unicode.IsMark(r) }

// foldName lowers ASCII letters only, as PostgreSQL does in a UTF-8 database.
func foldName(name string) string {
	return strings.Map(func(r rune) rune {
		if r < utf8.RuneSelf {
			return unicode.ToLower(r)
		}
		return r
	}, name)
}

func (l *lexer) scan() (Token, error) {
	rest := l.text[l.offset:]
	plain := func(kind TokenKind, length int) (Token, error) {
		return Token{Kind: kind, Text: rest[:length], Value: foldName(rest[:length])}, nil
	}
	switch first, _ := utf8.DecodeRuneInString(rest); {
	case first == '\'':
		return l.quoted(String, 0)
	case strings.HasPrefix(rest, "e'"), strings.HasPrefix(rest, "E'"):
		return l.quoted(String, 1)
	case first == '"', first == '`':
		return l.quoted(QuotedName, 0)
	case first == '$':
		return l.dollar()
	case isNameStart(first):
		return plain(Word, span(rest, func(r rune) bool { return isNamePart(r) || r == '$' }))
	case isDigit(first), first == '.' && span(rest[1:min(2, len(rest))], isDigit) > 0:
		return plain(Number, numberLength(rest))
	case strings.HasPrefix(rest, "::"):
		return plain(Symbol, 2)
	case strings.ContainsRune("(),;.[]:", first):
		return plain(Symbol, 1)
	case strings.ContainsRune(operatorCharacters, first):
		return plain(Symbol, operatorLength(rest))
	case strings.ContainsRune("‘’“”", first):
		return Token{}, l.pos.Errorf("%c is a typographic quote; write ' around a string and \" around a name", first)
	default:
		return Token{}, l.pos.Errorf("unexpected character %q; remove it or put it in quotes (a comment begins with --)", first)
	}
}

// quoted scans a string or name whose opening quote comes after prefix bytes.
// Only an E'…' string has a prefix, and only there does a backslash escape.
func (l *lexer) quoted(kind TokenKind, prefix int) (Token, error) {
	rest := l.text[l.offset:]
	quote := rest[prefix]
	var value []byte
	for i := prefix + 1; i < len(rest); i++ {
		c, more := rest[i], i+1 < len(rest)
		switch {
		case c == '\\' && prefix > 0 && more:
			i++
			c = rest[i]
			if escape := strings.IndexByte("bfnrt", c); escape >= 0 {
				c = "\b\f\n\r\t"[escape]
			}
		case c == quote && more && rest[i+1] == quote:
			i++
		case c == quote && kind == QuotedName && len(value) == 0:
			return Token{}, l.pos.Errorf("a quoted name is empty; an empty string is written ''")
		case c == quote:
			return Token{Kind: kind, Text: rest[:i+1], Value: string(value)}, nil
		}
		value = append(value, c)
	}
	return Token{}, l.pos.Errorf("this quote %w; end it with %c", ErrUnclosed, quote)
}

// dollar scans $tag$…$tag$, or a function's parameter such as $1.
func (l *lexer) dollar() (Token, error) {
	rest := l.text[l.offset:]
	if digits := span(rest[1:], isDigit); digits > 0 {
		return Token{Kind: Symbol, Text: rest[:1+digits], Value: "$"}, nil
	}
	end := 1 + span(rest[1:], isNamePart)
	if !strings.HasPrefix(rest[end:], "$") {
		return Token{}, l.pos.Errorf("unexpected $; a variable expands only inside a string of WITH, as in '${NAME}'")
	}
	tag := rest[:end+1]
	body, _, closed := strings.Cut(rest[len(tag):], tag)
	if !closed {
		return Token{}, l.pos.Errorf("this quote %w; end it with %s", ErrUnclosed, tag)
	}
	return Token{Kind: String, Text: rest[:2*len(tag)+len(body)], Value: body}, nil
}

func numberLength(text string) int {
	n := span(text, isDigit)
	if strings.HasPrefix(text[n:], ".") {
		n += 1 + span(text[n+1:], isDigit)
	}
	if n+1 < len(text) && text[n]|0x20 == 'e' {
		exponent := n + 1
		if text[exponent] == '+' || text[exponent] == '-' {
			exponent++
		}
		if digits := span(text[exponent:], isDigit); digits > 0 {
			return exponent + digits
		}
	}
	return n
}

// operatorLength follows PostgreSQL, which reads a=-1 as a = -1.
func operatorLength(text string) int {
	n := 1
	for n < min(len(text), maxNameLength) && strings.IndexByte(operatorCharacters, text[n]) >= 0 &&
		!strings.HasPrefix(text[n:], "--") && !strings.HasPrefix(text[n:], "/*") {
		n++
	}
	if !strings.ContainsAny(text[:n], "~!@#%^&|?") {
		n = 1 + len(strings.TrimRight(text[1:n], "+-"))
	}
	return n
}
