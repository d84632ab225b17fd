package decode

import "slices"

// shape is what a Connect schema or a JSON Schema knows that the JSON itself
// does not show: logical types and defaults. A nil shape adds nothing.
type shape struct {
	meaning meaning
	scale   int16
	fields  []shapeField // only those that add something
	each    *shape       // of an array's elements or a map's values
}

type shapeField struct {
	name     []byte
	shape    *shape
	fallback []byte // JSON that stands in when the field is missing
}

func (s *shape) addField(name string, of *shape, fallback []byte) {
	if string(fallback) == "null" {
		fallback = nil
	}
	if of != nil || fallback != nil {
		s.fields = append(s.fields, shapeField{[]byte(name), of, fallback})
	}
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
	if s.each != nil {
		for m := v.first(); m != none; m = r.at(m).next {
			if err := r.apply(s.each, m, depth+1); err != nil {
				return err
			}
		}
	}
	if r.at(to).kind == object {
		return r.applyFields(s.fields, to, depth+1)
	}
	return nil
}

func (r *reader) applyFields(fields []shapeField, to ref, depth int) error {
	from := 0
	seen := 0 // the fields before this one came in the schema's order
	for m := r.at(to).first(); m != none && len(fields) > 0; m = r.at(m).next {
		i := findField(fields, from, r.at(m).name)
		if i < 0 {
			continue
		}
		if from = i + 1; i == seen {
			seen++
		}
		if err := r.apply(fields[i].shape, m, depth); err != nil {
			return err
		}
	}
	for _, field := range fields[seen:] {
		if field.fallback == nil || r.member(r.at(to), string(field.name)) != none {
			continue
		}
		added := r.addTo(to, field.name)
		if err := r.parseJSON(added, field.fallback); err != nil {
			return err
		}
		if err := r.apply(field.shape, added, depth); err != nil {
			return err
		}
	}
	return nil
}

// findField looks first where a writer that follows the schema would be.
func findField(fields []shapeField, expected int, name []byte) int {
	if expected < len(fields) && string(fields[expected].name) == string(name) {
		return expected
	}
	return slices.IndexFunc(fields, func(f shapeField) bool { return string(f.name) == string(name) })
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
