package decode

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"time"
)

// pattern is a compiled Java date pattern. Go's layouts cannot stand in, for
// they have no way to say "a count of milliseconds".
type pattern []element

type element struct {
	part        part
	least, most int     // digits
	oneOf       string  // of a literal: the bytes that it may be
	optional    pattern // of a section in brackets
}

type part uint8

const (
	year part = iota
	month
	day
	hour
	minute
	second
	hour12
	shortYear
	millisCount // Java's S: ".21" is 21 ms
	fraction
	monthName
	dayName
	halfOfDay
	zone
	literal
	section
)

// clock is a time being read, by part.
type clock struct {
	parts                 [hour12 + 1]int
	micros, offsetSeconds int
	twelveHour, afternoon bool
}

// isoPattern is ISO 8601 as databases and languages print it.
func isoPattern() pattern {
	two := func(p part) element { return element{part: p, least: 2, most: 2} }
	one := func(of string) element { return element{part: literal, oneOf: of} }
	maybe := func(p ...element) element { return element{part: section, optional: p} }
	return pattern{
		{part: year, least: 4, most: 4}, one("-/"), two(month), one("-/"), two(day),
		maybe(one("T t"), element{part: hour, least: 1, most: 2}, one(":"), two(minute),
			maybe(one(":"), two(second), maybe(one(".,"), element{part: fraction, least: 1, most: 12})),
			maybe(maybe(one(" ")), element{part: zone})),
	}
}

func compilePattern(format string) (pattern, error) {
	if strings.Contains(format, "%") {
		return nil, errors.New("it takes Java's letters, not strftime's: write a pattern such as 'yyyy-MM-dd HH:mm:ss'")
	}
	var seen [section]bool
	p, rest, err := compileSection(format, &seen, 0)
	switch {
	case err != nil:
		return nil, err
	case rest != "":
		return nil, errors.New("a ] has no [: remove it, or put it in single quotes")
	case !seen[year] && !seen[shortYear], !seen[month] && !seen[monthName], !seen[day]:
		return nil, errors.New("it needs a year (yyyy), a month (MM; mm is the minute) and a day (dd)")
	case seen[hour12] != seen[halfOfDay]:
		return nil, errors.New("hh counts to 12 and goes with the letter a, for AM or PM: write HH for 24 hours")
	case seen[second] && !seen[minute]:
		return nil, errors.New("it has seconds but no minutes: write mm for them, since MM is the month")
	}
	return p, nil
}

// compileSection reads up to the end or to a closing bracket, which it leaves in rest.
func compileSection(s string, seen *[section]bool, depth int) (p pattern, rest string, err error) {
	for quoted := false; s != "" || quoted; {
		switch {
		case s == "":
			return nil, "", errors.New("a single quote is not closed: in the pipeline file, write ''T'' for the letter T")
		case strings.HasPrefix(s, "''"):
			p, s = append(p, element{part: literal, oneOf: "'"}), s[2:]
		case s[0] == '\'':
			quoted, s = !quoted, s[1:]
		case !quoted && s[0] == ']':
			return p, s, nil
		case !quoted && s[0] == '[':
			var inner pattern
			if inner, s, err = compileSection(s[1:], seen, depth+1); err != nil {
				return nil, "", err
			}
			if s == "" {
				return nil, "", errors.New("a [ is not closed: end the optional part with ]")
			}
			p, s = append(p, element{part: section, optional: inner}), s[1:]
		case !quoted && isLetter(s[0]):
			after := strings.TrimLeft(s, s[:1])
			e, err := compileLetters(s[0], len(s)-len(after))
			if err != nil {
				return nil, "", err
			}
			if seen[e.part] && depth == 0 {
				return nil, "", fmt.Errorf("it has %c twice: MM is the month and mm the minute, ss the second and SSS its fraction", s[0])
			}
			seen[e.part] = true
			p, s = append(p, e), after
		default:
			p, s = append(p, element{part: literal, oneOf: s[:1]}), s[1:]
		}
	}
	return p, "", nil
}

func compileLetters(letter byte, count int) (element, error) {
	small := func(p part) (element, error) { return element{part: p, least: min(count, 2), most: 2}, nil }
	switch letter {
	case 'y', 'u':
		if count == 2 {
			return small(shortYear)
		}
		return element{part: year, least: 4, most: 4}, nil
	case 'M':
		if count > 2 {
			return element{part: monthName}, nil
		}
		return small(month)
	case 'd':
		return small(day)
	case 'H':
		return small(hour)
	case 'h':
		return small(hour12)
	case 'm':
		return small(minute)
	case 's':
		return small(second)
	case 'S':
		switch count {
		case 1:
			return element{part: millisCount, least: 1, most: 3}, nil
		case 2:
			return element{}, errors.New("Java's own libraries disagree on SS: write S for a count of milliseconds, or SSS for three decimals") //nolint:staticcheck // a name
		default:
			return element{part: fraction, least: count, most: count}, nil
		}
	case 'a':
		return element{part: halfOfDay}, nil
	case 'E':
		return element{part: dayName}, nil
	case 'X', 'x', 'Z', 'z':
		return element{part: zone}, nil
	case 'Y', 'D':
		return element{}, errors.New("in Java, Y is the week's year and D the day of the year: write yyyy and dd")
	default:
		return element{}, fmt.Errorf("the letter %c is not one of y M d H h m s S a E X Z: "+
			"put plain text in single quotes, which the pipeline file doubles, as in ''T''", letter)
	}
}

func isLetter(c byte) bool { return c|0x20 >= 'a' && c|0x20 <= 'z' }

// parse returns microseconds since 1970. A time without a zone is in UTC.
func (p pattern) parse(s []byte) (int64, bool) {
	if p == nil {
		return 0, false
	}
	var c clock
	if rest, ok := p.read(s, &c); !ok || len(rest) > 0 {
		return 0, false
	}
	return c.sinceEpoch()
}

func (p pattern) read(s []byte, c *clock) (rest []byte, ok bool) {
	for i := range p {
		switch e := &p[i]; {
		case e.part == literal:
			if len(s) == 0 || s[0] != e.oneOf[0] && strings.IndexByte(e.oneOf, s[0]) < 0 {
				return nil, false
			}
			s = s[1:]
		case e.part < hour12 && e.most == 2 && len(s) >= 2 && s[0]-'0' <= 9 && s[1]-'0' <= 9:
			c.parts[e.part], s = int(s[0]-'0')*10+int(s[1]-'0'), s[2:]
		case e.part <= fraction:
			n, count := 0, 0
			for ; count < e.most && count < len(s) && s[count]-'0' <= 9; count++ {
				n = n*10 + int(s[count]-'0')
			}
			if count < e.least {
				return nil, false
			}
			if e.part < hour12 {
				c.parts[e.part] = n
			} else if !c.setNumber(e.part, n, count) {
				return nil, false
			}
			s = s[count:]
		case e.part == section:
			saved := *c
			if rest, ok := e.optional.read(s, c); ok {
				s = rest
			} else {
				*c = saved
			}
		default:
			if s, ok = c.readWord(e.part, s); !ok {
				return nil, false
			}
		}
	}
	return s, true
}

func (c *clock) setNumber(p part, n, digits int) bool {
	switch p {
	case hour12:
		c.parts[hour12], c.twelveHour = n, true
		return n >= 1 && n <= 12
	case shortYear:
		c.parts[year] = 2000 + n
	case millisCount:
		c.micros = n * 1000
		return digits != 2 || n >= 10 || n == 0 // ".05" is no count, and would be read as a tenth of what it means
	default:
		for ; digits < 6; digits++ {
			n *= 10
		}
		for ; digits > 6; digits-- {
			n /= 10
		}
		c.micros = n
	}
	return true
}

func (c *clock) readWord(p part, s []byte) (rest []byte, ok bool) {
	end := 0
	for end < len(s) && isLetter(s[end]) {
		end++
	}
	word, rest := s[:end], s[end:]
	is := func(name string) bool {
		return bytes.EqualFold(word, []byte(name)) || len(name) > 3 && bytes.EqualFold(word, []byte(name[:3]))
	}
	switch p {
	case monthName:
		for m := time.January; m <= time.December && !ok; m++ {
			c.parts[month], ok = int(m), is(m.String())
		}
	case dayName:
		for d := time.Sunday; d <= time.Saturday && !ok; d++ {
			ok = is(d.String())
		}
	case halfOfDay:
		c.afternoon = is("PM")
		ok = c.afternoon || is("AM")
	default:
		// Other names, such as CST, mean different offsets in different countries.
		if end > 0 && !is("Z") && !is("UTC") && !is("GMT") {
			return nil, false
		}
		if after, ok := c.readOffset(rest); ok {
			return after, true
		}
		ok = end > 0
	}
	return rest, ok
}

// readOffset reads ±HH, ±HHmm or ±HH:mm.
func (c *clock) readOffset(s []byte) (rest []byte, ok bool) {
	negative, unsigned := cutSign(s)
	hours, rest := cutDigits(unsigned, 2)
	if len(unsigned) == len(s) || len(hours) != 2 {
		return nil, false
	}
	pair := func(d []byte) int { return int(d[0]-'0')*10 + int(d[1]-'0') }
	offset := pair(hours) * 60
	if minutes, after := cutDigits(bytes.TrimPrefix(rest, []byte(":")), 2); len(minutes) == 2 && pair(minutes) < 60 {
		offset, rest = offset+pair(minutes), after
	}
	if offset > 18*60 {
		return nil, false
	}
	if c.offsetSeconds = offset * 60; negative {
		c.offsetSeconds = -c.offsetSeconds
	}
	return rest, true
}

func (c *clock) sinceEpoch() (int64, bool) {
	p := &c.parts
	if c.twelveHour {
		p[hour] = p[hour12]%12 + 12*int(oneIf(c.afternoon))
	}
	if p[month] < 1 || p[month] > 12 || p[day] < 1 || p[hour] > 23 || p[minute] > 59 || p[second] > 59 {
		return 0, false
	}
	t := time.Date(p[year], time.Month(p[month]), p[day], p[hour], p[minute], p[second], 0, time.UTC)
	if p[day] > 28 && t.Day() != p[day] {
		return 0, false
	}
	micros := (t.Unix()-int64(c.offsetSeconds))*1_000_000 + int64(c.micros)
	return micros, micros >= firstMicros && micros <= lastMicros
}
