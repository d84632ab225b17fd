package decode

import "fmt"

// shape is what a Connect schema or a JSON Schema knows that the JSON itself
// does not show: logical types and defaults. A nil shape adds nothing.
type shape struct {
	meaning  meaning
	scale    int16
	fields   map[string]shapeField // only those that add something
	defaults []fieldDefault
	each     *shape // of an array's elements or a map's values
}

type shapeField struct {
	shape    *shape
	fallback int // its place in defaults, or -1
}

// fieldDefault is the JSON that stands in for a missing field.
type fieldDefault struct{ name, json []byte }

// addField keeps the first that is said of a name.
func (s *shape) addField(name string, of *shape, fallback []byte) {
	hasDefault := fallback != nil && string(fallback) != "null"
	if _, known := s.fields[name]; known || of == nil && !hasDefault {
		return
	}
	field := shapeField{of, -1}
	if hasDefault {
		field.fallback, s.defaults = len(s.defaults), append(s.defaults, fieldDefault{[]byte(name), fallback})
	}
	if s.fields == nil {
		s.fields = map[string]shapeField{}
	}
	s.fields[name] = field
}

// orNil drops a shape that adds nothing, which spares its records a walk.
func (s *shape) orNil() *shape {
	if s.meaning == plain && s.fields == nil && s.each == nil {
		return nil
	}
	return s
}

// apply marks a parsed value with its shape.
func (r *reader) apply(s *shape, to ref, depth int) error {
	if s == nil {
		return nil
	}
	if err := r.room(depth); err != nil {
		return err
	}
	v := r.at(to)
	if v.kind < object {
		v.meaning, v.scale = s.meaning, s.scale
		return nil
	}
	if v.kind == object && s.defaults != nil {
		if err := r.addDefaults(s, to, depth+1); err != nil {
			return err
		}
	}
	for m := r.at(to).first(); m != none; m = r.at(m).next {
		of := s.each
		if field, ok := s.fields[string(r.at(m).name)]; ok {
			of = field.shape
		}
		if err := r.apply(of, m, depth+1); err != nil {
			return err
		}
	}
	return nil
}

func (r *reader) addDefaults(s *shape, to ref, depth int) error {
	r.present = append(r.present[:0], make([]bool, len(s.defaults))...)
	for m := r.at(to).first(); m != none; m = r.at(m).next {
		if field, ok := s.fields[string(r.at(m).name)]; ok && field.fallback >= 0 {
			r.present[field.fallback] = true
		}
	}
	for i, fallback := range s.defaults {
		if r.present[i] {
			continue
		}
		if r.written += len(fallback.json); r.written > maxWrittenBytes {
			return fmt.Errorf("the default of field %s %w", quote(fallback.name), errOverWritten)
		}
		if err := r.room(depth); err != nil {
			return err
		}
		if err := r.parseJSON(r.addTo(to, fallback.name), fallback.json); err != nil {
			return err
		}
	}
	return nil
}

// connectMeaning reads the name of a logical type of Kafka Connect or Debezium.
func connectMeaning(name string) meaning {
	switch name {
	case "org.apache.kafka.connect.data.Decimal":
		return unscaled
	case "org.apache.kafka.connect.data.Date", "io.debezium.time.Date":
		return epochDays
	case "org.apache.kafka.connect.data.Timestamp", "io.debezium.time.Timestamp":
		return epochMillis
	case "io.debezium.time.MicroTimestamp":
		return epochMicros
	case "io.debezium.time.NanoTimestamp":
		return epochNanos
	case "org.apache.kafka.connect.data.Time", "io.debezium.time.Time":
		return dayMillis
	case "io.debezium.time.MicroTime":
		return dayMicros
	case "io.debezium.time.NanoTime":
		return dayNanos
	default:
		return plain
	}
}
