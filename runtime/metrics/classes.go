package metrics

import (
	"strings"

	"github.com/sluice-ml/sluice/function/data"
)

// Class is one answer of a model.
type Class struct{ Model, Label string }

// Labels that stand for many answers: those of a model without classes, and any
// past maxClasses, which bounds the number of series.
const (
	AnyValue   = "(value)"
	OtherClass = "(other)"
	maxClasses = 100
)

func (m *Metrics) addClasses(p data.Predictions) {
	values := p.Values
	switch values.Type.Kind {
	case data.Boolean, data.Int, data.BigInt:
		// Most classes are small numbers, which are tallied without a map.
		var small [32]struct{ count, row int }
		for row, v := range values.Ints {
			if values.Null[row] || uint64(v) >= uint64(len(small)) {
				m.addClass(p.Model, string(values.AppendJSON(nil, row)), 1)
			} else {
				small[v].count, small[v].row = small[v].count+1, row
			}
		}
		for _, tally := range small {
			if tally.count > 0 {
				m.addClass(p.Model, string(values.AppendJSON(nil, tally.row)), tally.count)
			}
		}
	case data.Varchar:
		for row := range values.Len() {
			m.addClass(p.Model, string(values.BytesAt(row)), 1)
		}
	default:
		m.addClass(p.Model, AnyValue, values.Len())
	}
}

func (m *Metrics) addClass(model, label string, count int) {
	const longestLabel = 64
	if len(label) > longestLabel {
		label = strings.ToValidUTF8(label[:longestLabel], "")
	}
	class := Class{model, label}
	if _, known := m.totals.Classes[class]; !known {
		if m.classCounts[model] < maxClasses {
			m.classCounts[model]++
		} else {
			class.Label = OtherClass
		}
	}
	m.totals.Classes[class] += int64(count)
}
