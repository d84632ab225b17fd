package pipeline

import (
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"
)

// parser reads one statement. Its first error sticks and ends the tokens, so
// that callers need check it only once.
type parser struct {
	tokens Expr
	at     int
	lookup func(string) (string, bool)
	err    error
}

func isUnclosed(err error) bool { return errors.Is(err, ErrUnclosed) }

func (p *parser) fail(pos Position, format string, args ...any) {
	if p.err == nil {
		p.err = pos.Errorf(format, args...)
	}
	p.at = len(p.tokens)
}

func (p *parser) done() bool { return p.at >= len(p.tokens) }
func (p *parser) rest() Expr { return p.tokens[p.at:] }

// peek returns the next token: at the end, an empty one placed after the last.
func (p *parser) peek() Token {
	if !p.done() || len(p.tokens) == 0 {
		return p.tokens.At(p.at)
	}
	last := p.tokens[len(p.tokens)-1]
	last.Pos.Column += utf8.RuneCountInString(last.Text)
	return Token{Pos: last.Pos}
}

func (p *parser) next() Token {
	token := p.peek()
	p.at = min(p.at+1, len(p.tokens))
	return token
}

func (p *parser) accept(values ...string) bool {
	found := p.rest().HasPrefix(values...)
	if found {
		p.at += len(values)
	}
	return found
}

func (p *parser) expect(values ...string) {
	for _, value := range values {
		if !p.accept(value) {
			p.unexpected(strings.ToUpper(value))
		}
	}
}

// unexpected never repeats a string, which might be a secret.
func (p *parser) unexpected(wanted string) {
	switch token := p.peek(); {
	case p.done():
		p.fail(token.Pos, "the statement ends too soon; write %s", wanted)
	case token.Is("create", "insert"):
		p.fail(token.Pos, "expected %s, found %s; is the semicolon before it missing?", wanted, token.Text)
	case token.Kind == String:
		p.fail(token.Pos, "expected %s, found a string", wanted)
	default:
		p.fail(token.Pos, "expected %s, found %s", wanted, token.Text)
	}
}

func (p *parser) name(what string) Token {
	if !p.peek().IsName() {
		p.unexpected(what)
	}
	token := p.next()
	if len(token.Value) > maxNameLength {
		p.fail(token.Pos, "this name has %d bytes and PostgreSQL keeps only %d; shorten it", len(token.Value), maxNameLength)
	}
	return token
}

func (p *parser) tableName() Name {
	first := p.name("a name")
	if p.accept(".") {
		return Name{Pos: first.Pos, Schema: first.Value, Name: p.name("a table's name").Value}
	}
	return Name{Pos: first.Pos, Name: first.Value}
}

// list reads items in parentheses, with commas between.
func (p *parser) list(item func()) {
	p.expect("(")
	for item(); p.accept(","); item() {
		if p.peek().Is(")") {
			p.fail(p.tokens[p.at-1].Pos, "nothing follows this comma; remove it")
		}
	}
	if !p.accept(")") {
		p.unexpected("a comma or )")
	}
}

// maxNesting bounds the recursion of everything that walks a statement.
const maxNesting = 100

func (p *parser) checkBrackets() {
	var open []Token
	for _, token := range p.tokens {
		switch {
		case token.Is("(", "["):
			if open = append(open, token); len(open) > maxNesting {
				p.fail(token.Pos, "brackets are nested more than %d deep; split the statement into derived streams", maxNesting)
				return
			}
		case !token.Is(")", "]"):
		case len(open) == 0 || open[len(open)-1].Is("(") != token.Is(")"):
			p.fail(token.Pos, "this %s closes nothing; remove it, or add the bracket that opens it", token.Text)
			return
		default:
			open = open[:len(open)-1]
		}
	}
	if len(open) > 0 {
		last := open[len(open)-1]
		p.fail(last.Pos, "this %s is never closed; close it before the semicolon", last.Text)
	}
}

const (
	day         = 24 * time.Hour
	maxDuration = 3650 * day
)

// duration reads 10 MINUTES, or INTERVAL '10 minutes'.
func (p *parser) duration() time.Duration {
	p.accept("interval")
	if p.peek().Kind != Number && p.peek().Kind != String {
		p.unexpected("a length of time, such as 10 MINUTES")
	}
	amount := p.next()
	text := amount.Value
	if len(strings.Fields(text)) < 2 {
		text += " " + p.name("a unit, such as MINUTES").Value
	}
	return p.durationOf(amount.Pos, text)
}

func (p *parser) durationOf(pos Position, text string) time.Duration {
	names := []string{"MILLISECONDS", "SECONDS", "MINUTES", "HOURS", "DAYS", "WEEKS"}
	units := []time.Duration{time.Millisecond, time.Second, time.Minute, time.Hour, day, 7 * day}
	digits, name, _ := strings.Cut(strings.ToUpper(strings.TrimSpace(text)), " ")
	name = strings.TrimSpace(name)
	amount, err := strconv.ParseUint(digits, 10, 63)
	switch unit := slices.Index(names, strings.TrimSuffix(name, "S")+"S"); {
	case err != nil:
		p.fail(pos, "a length of time is a whole number and a unit; write one such as 90 SECONDS")
	case unit < 0:
		p.fail(pos, "%q is not a unit of time; %s", name, Suggest(name, names))
	case amount > uint64(maxDuration/units[unit]):
		p.fail(pos, "this is longer than the limit of %d DAYS; shorten it", maxDuration/day)
	default:
		return time.Duration(amount) * units[unit]
	}
	return 0
}

// options reads WITH (NAME = value, …). With no known names, it takes any.
func (p *parser) options(known ...string) map[string]Option {
	options := map[string]Option{}
	if !p.accept("with") {
		return options
	}
	p.list(func() {
		key := p.name("an option's name")
		name := strings.ToUpper(key.Value)
		if len(known) > 0 && !slices.Contains(known, name) {
			p.fail(key.Pos, "unknown option %s; %s", name, Suggest(name, known))
		}
		if _, twice := options[name]; twice {
			p.fail(key.Pos, "%s is given twice; remove one", name)
		}
		p.expect("=")
		value := p.next()
		switch {
		case value.Kind == String:
			value.Value = p.expand(value)
		case value.Kind != Number && !value.Is("true", "false"):
			p.fail(value.Pos, "the value of %s needs single quotes, as in %s = '…'", name, name)
		}
		options[name] = Option{Pos: key.Pos, Value: value.Value}
	})
	return options
}

// expand replaces ${NAME} and ${NAME:-default}. $${ stands for ${ itself.
func (p *parser) expand(token Token) string {
	var expanded strings.Builder
	for rest := token.Value; ; {
		before, after, found := strings.Cut(rest, "${")
		expanded.WriteString(before)
		if !found {
			return expanded.String()
		}
		if strings.HasSuffix(before, "$") {
			expanded.WriteByte('{')
			rest = after
			continue
		}
		var reference string
		reference, rest, found = strings.Cut(after, "}")
		name, fallback, hasFallback := strings.Cut(reference, ":-")
		if !found || name == "" || span(name, isNamePart) < len(name) || strings.Contains(fallback, "${") {
			p.fail(token.Pos, "this string has a malformed variable; write ${NAME} or ${NAME:-default}, or $${ for a literal ${")
			return ""
		}
		value, set := "", false
		if p.lookup != nil {
			value, set = p.lookup(name)
		}
		if !set && !hasFallback {
			p.fail(token.Pos, "the variable %s is not set; set it, or give a default as in ${%s:-value}", name, name)
		}
		if value == "" {
			value = fallback
		}
		expanded.WriteString(value)
	}
}
