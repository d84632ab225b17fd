package plan

import (
	"context"
	"slices"
	"strings"

	"github.com/sluice-ml/sluice/function/data"
	"github.com/sluice-ml/sluice/function/pipeline"
)

// The functions that call a model.
const (
	predict      = "predict"
	predictProba = "predict_proba"
	modelVersion = "model_version"
)

// A call is PREDICT, PREDICT_PROBA or MODEL_VERSION in an expression.
type call struct {
	function pipeline.Token
	model    *pipeline.Model
	args     []pipeline.Expr // one for each input
	explicit bool            // some argument is written out
	class    pipeline.Expr
}

func isCall(e pipeline.Expr, i int) bool {
	return e[i].Is(predict, predictProba, modelVersion) && e.At(i+1).Is("(") && !e.At(i-1).Is(".")
}

func hasCall(e pipeline.Expr) bool {
	for i := range e {
		if isCall(e, i) {
			return true
		}
	}
	return false
}

// callsIn lists the calls in some expressions, nested ones included.
func (p *Plan) callsIn(exprs []pipeline.Expr) ([]call, error) {
	var calls []call
	for _, e := range exprs {
		for i := range e {
			if isCall(e, i) {
				c, err := p.parseCall(e, i)
				if err != nil {
					return nil, err
				}
				calls = append(calls, c)
			}
		}
	}
	return calls, nil
}

func (p *Plan) parseCall(e pipeline.Expr, i int) (call, error) {
	c, args := call{function: e[i]}, e.Inside(i+1).Split(",")
	function, pos := strings.ToUpper(c.function.Value), c.function.Pos
	if len(args) == 0 || len(args[0]) != 1 || !args[0][0].IsName() {
		return c, pos.Errorf("%s begins with a model's name, without quotes, as in %[1]s(my_model)", function)
	}
	name := args[0][0]
	if c.model = p.pipeline.Model(name.Value); c.model == nil {
		var known []string
		for _, m := range p.pipeline.Models {
			known = append(known, m.Name)
		}
		return c, name.Pos.Errorf("unknown model %s; %s", name.Value, pipeline.Suggest(name.Value, known))
	}
	inputs := pipeline.FieldNames(c.model.Inputs)
	c.args = make([]pipeline.Expr, len(inputs))
	for n, arg := range args[1:] {
		switch input := slices.Index(inputs, arg.At(0).Value); {
		case len(arg) > 2 && arg[1].Is("=>") && input < 0:
			return c, arg[0].Pos.Errorf("the model %s has no input %s; %s", name.Value, arg[0].Value, pipeline.Suggest(arg[0].Value, inputs))
		case len(arg) > 2 && arg[1].Is("=>") && c.args[input] != nil:
			return c, arg[0].Pos.Errorf("the input %s is given twice; remove one", arg[0].Value)
		case len(arg) > 2 && arg[1].Is("=>"):
			c.args[input], c.explicit = arg[2:], true
		case n == 0 && len(arg) > 0 && c.function.Is(predictProba):
			c.class = arg
		default:
			return c, pos.Errorf("%s takes its inputs by name; write %[1]s(%s, %s => …), or leave out those that are columns",
				function, name.Value, inputs[0])
		}
	}
	for n, input := range inputs {
		if c.args[n] == nil {
			c.args[n] = pipeline.Expr{nameToken(pos, input)}
		}
	}
	return c, nil
}

// literalClass returns the class of PREDICT_PROBA(m, 'spam') or PREDICT_PROBA(m, -1).
func (c call) literalClass() (string, bool) {
	switch last := c.class.At(len(c.class) - 1); {
	case len(c.class) == 1 && (last.Kind == pipeline.String || last.Kind == pipeline.Number || last.Is("true", "false")):
		return last.Value, true
	case len(c.class) == 2 && c.class[0].Is("-") && last.Kind == pipeline.Number:
		return "-" + last.Value, true
	default:
		return "", false
	}
}

// inputsAmong returns the call's arguments. A bare MODEL_VERSION takes those of
// the query's prediction, which it is meant to describe.
func (c call) inputsAmong(calls []call) []pipeline.Expr {
	i := slices.IndexFunc(calls, func(other call) bool {
		return other.model == c.model && !other.function.Is(modelVersion) && !slices.ContainsFunc(other.args, func(arg pipeline.Expr) bool {
			return arg.Find(modelVersion) >= 0
		})
	})
	if c.function.Is(modelVersion) && !c.explicit && i >= 0 {
		return calls[i].args
	}
	return c.args
}

// resolve replaces each call in an expression by a slot, and adds the steps that fill it.
func (b *builder) resolve(ctx context.Context, e pipeline.Expr) (pipeline.Expr, error) {
	var resolved pipeline.Expr
	for i := 0; i < len(e); i++ {
		if !isCall(e, i) {
			resolved = append(resolved, e[i])
			continue
		}
		c, err := b.plan.parseCall(e, i)
		if err != nil {
			return nil, err
		}
		written := e[i:e.Skip(i+1)]
		key := written.Canonical()
		if b.results[key] == nil {
			if b.results[key], err = b.call(ctx, c); err != nil {
				return nil, err
			}
		}
		resolved, i = append(resolved, b.results[key].expr()...), i+len(written)-1
	}
	return resolved, nil
}

func (b *builder) call(ctx context.Context, c call) (*slot, error) {
	args := c.inputsAmong(b.calls)
	key := c.model.Name + " " + joinEach(args, ", ", func(_ int, arg pipeline.Expr) string { return arg.Canonical() })
	s, known := b.called[key]
	switch {
	case known && s == nil:
		return nil, c.function.Pos.Errorf("this call is an input of itself; give it inputs of its own")
	case !known:
		b.called[key] = nil
		inputs, err := b.inputs(ctx, c.model, args)
		if err != nil {
			return nil, err
		}
		if s, err = b.score(ctx, c.model, inputs); err != nil {
			return nil, err
		}
		b.called[key] = s
	}
	class, isLiteral := c.literalClass()
	switch {
	case c.function.Is(predict):
		return s.values, nil
	case c.function.Is(modelVersion):
		return s.version, nil
	case c.class == nil:
		return s.probabilities, nil
	case isLiteral:
		return b.newSlot(data.Type{Kind: data.Double}, s.probabilityOf(class, nil)), nil
	}
	chosen, err := b.slotsFor(ctx, []pipeline.Expr{c.class}, func(_ int, e pipeline.Expr) pipeline.Expr { return e })
	if err != nil {
		return nil, err
	}
	return b.newSlot(data.Type{Kind: data.Double}, s.probabilityOf("", chosen[0])), nil
}

// inputs returns a slot for each of a model's inputs. PostgreSQL computes those
// that are not plain columns of a type that converts without loss.
func (b *builder) inputs(ctx context.Context, m *pipeline.Model, args []pipeline.Expr) ([]*slot, error) {
	for n, arg := range args {
		if name := arg[0]; len(arg) == 1 && name.Kind == pipeline.QuotedName && !slices.Contains(b.scope.names(), name.Value) {
			return nil, name.Pos.Errorf("no column gives the model %s its input %s; declare one, or write PREDICT(%[1]s, %[2]s => …): %s",
				m.Name, m.Inputs[n].Name, pipeline.Suggest(name.Value, b.scope.names()))
		}
	}
	return b.slotsFor(ctx, args, func(n int, e pipeline.Expr) pipeline.Expr {
		if s := b.slotOf(e); s != nil && converts(s.typ, m.Inputs[n].Type) {
			return e
		}
		return cast(e, SQLType(m.Inputs[n].Type))
	})
}

// slotsFor resolves and adjusts some expressions, and makes slots of them.
func (b *builder) slotsFor(ctx context.Context, exprs []pipeline.Expr, adjust func(int, pipeline.Expr) pipeline.Expr) ([]*slot, error) {
	exprs = slices.Clone(exprs)
	slots := make([]*slot, len(exprs))
	for n := range exprs {
		resolved, err := b.resolve(ctx, exprs[n])
		if err != nil {
			return nil, err
		}
		exprs[n] = adjust(n, resolved)
		slots[n] = b.slotOf(exprs[n])
	}
	if !slices.Contains(slots, nil) {
		return slots, nil
	}
	return b.materialize(ctx, exprs)
}
