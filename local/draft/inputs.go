package draft

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/sluice-ml/sluice/function/data"
)

// input is one of the model's inputs, and the column that feeds it.
type input struct {
	name string
	from *column
}

// bindModel finds a column for each input, and gives it the input's type.
func (d *drafter) bindModel() error {
	if d.ModelURI == "" {
		if d.Features != nil || d.Returns != "" {
			return errors.New("--features and --returns describe a model: name it with --model")
		}
		return nil
	}
	if err := d.settleReturns(); err != nil {
		return err
	}
	var chosen []*column
	for _, name := range d.Features {
		c := d.column(name)
		if c == nil || slices.Contains(chosen, c) {
			return fmt.Errorf("--features names %q, which is named twice or is not a field of the sample: choose from %s", name, names(d.columns))
		}
		chosen = append(chosen, c)
	}
	bind := d.bindInOrder
	if d.Signature.Inputs != nil {
		bind = d.bindByName
	}
	if err := bind(chosen); err != nil {
		return err
	}
	for _, in := range d.inputs {
		if in.from == d.eventTime {
			d.eventTime = nil
		}
		if missing := d.rows - len(in.from.values); missing > 0 {
			d.doubt("The input %q is missing in %d of the %d sampled rows, which would be dead letters. "+
				"If the model takes missing values, add MISSING_VALUES = true to its WITH.", in.from.Name, missing, d.rows)
		}
	}
	return nil
}

func (d *drafter) settleReturns() error {
	for _, kind := range []data.Kind{data.Boolean, data.Int, data.BigInt, data.Double, data.Varchar} {
		for _, t := range []data.Type{{Kind: kind}, data.ArrayOf(data.Type{Kind: kind})} {
			if strings.EqualFold(d.Returns, t.String()) {
				d.Signature.Returns = t
				return nil
			}
		}
	}
	const types = "BOOLEAN, INT, BIGINT, DOUBLE, VARCHAR, or an array such as ARRAY<DOUBLE>"
	switch {
	case d.Returns != "":
		return fmt.Errorf("--returns is %q: give %s", d.Returns, types)
	case d.Signature.Returns.Kind == 0:
		return errors.New("the model does not say what it returns: give its type with --returns: " + types)
	default:
		return nil
	}
}

func (d *drafter) bindByName(chosen []*column) error {
	var wanted, absent []string
	for _, field := range d.Signature.Inputs {
		wanted = append(wanted, field.Name)
	}
	if chosen != nil && len(chosen) != len(wanted) {
		return fmt.Errorf("--features names %d fields, and the model takes %d: give one for each of %s", len(chosen), len(wanted), strings.Join(wanted, ","))
	}
	for i, field := range d.Signature.Inputs {
		c := d.column(field.Name)
		if chosen != nil {
			c = chosen[i]
		}
		if c == nil && len(wanted) == 1 { // such as a text model's "input"
			if same := d.columnsWhere(func(c *column) bool { return c.Type.Kind == field.Type.Kind }); len(same) == 1 {
				c = same[0]
			}
		}
		if c == nil {
			absent = append(absent, field.Name)
			continue
		}
		c.Type, d.inputs = field.Type, append(d.inputs, input{field.Name, c})
	}
	if absent != nil {
		return fmt.Errorf("the model takes %s, which the sample lacks; its fields are %s: name one for each of %s with --features",
			strings.Join(absent, ","), names(d.columns), strings.Join(wanted, ","))
	}
	return nil
}

// bindInOrder feeds a model that has one nameless tensor, or that says nothing.
func (d *drafter) bindInOrder(chosen []*column) error {
	want, isTensor := d.Signature.Features, d.Signature.Features != 0
	if chosen == nil {
		if chosen = d.guessFeatures(); chosen == nil {
			takes := "the model does not name its inputs"
			if want > 0 {
				takes = fmt.Sprintf("the model takes %d numbers and does not name them", want)
			}
			return fmt.Errorf("%s: choose them from %s with --features, in the order of its training", takes, names(d.columns))
		}
		d.doubt("The model does not name its inputs, so these are a guess: %s. Check them and their order against its training: "+
			"a wrong order gives wrong predictions and no error.", names(chosen))
	}
	if want > 0 && width(chosen) != want {
		return fmt.Errorf("--features names %d values, and the model takes %d: give each, in the order of its training", width(chosen), want)
	}
	for _, c := range chosen {
		switch {
		case c.Type.Kind == data.Array && (isTensor || isNumeric(c.Type.Elem.Kind)):
			c.Type = data.ArrayOf(data.Type{Kind: data.Double})
		case c.Type.Kind == data.Boolean:
		case isTensor || c.Type.Kind == 0 || c.Type.Kind == data.Decimal:
			c.Type = data.Type{Kind: data.Double}
		}
		d.inputs = append(d.inputs, input{c.Name, c})
	}
	return nil
}

var notFeature = regexp.MustCompile(`(?i)(^|_)(id|index|key|label|target|class|prediction)$|^y$|^__|^unnamed`)

// guessFeatures returns columns that have as many numbers as the model takes. It never makes up the count with an id or a label.
func (d *drafter) guessFeatures() []*column {
	plausible := func(c *column) bool { return !notFeature.MatchString(c.Name) }
	for _, test := range []func(*column) bool{
		func(c *column) bool { return measures(c) && plausible(c) },
		func(c *column) bool { return c.Type.Kind == data.Array && isNumeric(c.Type.Elem.Kind) },
		func(c *column) bool { return (measures(c) || c.Type.Kind == data.Boolean) && plausible(c) },
		func(c *column) bool { return measures(c) && plausible(c) && c.Type.Kind != data.BigInt },
	} {
		if some := d.columnsWhere(test); some != nil && (d.Signature.Features <= 0 || width(some) == d.Signature.Features) {
			return some
		}
	}
	return nil
}

// measures reports whether a column holds numbers, even if they are in quotes or a few are "n/a".
func measures(c *column) bool {
	numbers, onlyDigits := 0, true // digits in quotes may be a code
	for _, v := range c.values {
		if isNumber(cell("", v.Text)) {
			numbers++
		}
		onlyDigits = onlyDigits && !isNumber(v) && !fraction.MatchString(v.Text)
	}
	return isNumeric(c.Type.Kind) || c.Type.Kind == data.Varchar && !onlyDigits && 2*numbers >= len(c.values)
}

func (d *drafter) columnsWhere(test func(*column) bool) (some []*column) {
	for _, c := range d.columns {
		if test(c) {
			some = append(some, c)
		}
	}
	return some
}

// width counts the numbers that the columns give a row.
func width(columns []*column) int {
	n := 0
	for _, c := range columns {
		if c.Type.Kind == data.Array {
			n += len(c.values[0].Members)
		} else {
			n++
		}
	}
	return n
}
