package plan

import (
	"context"

	"github.com/sluice-ml/sluice/function/pipeline"
)

type touch struct{}

func (b *builder) keep(context.Context, *source) error { return b.pos.Errorf("not built yet") }

func (b *builder) joinStream(context.Context, *pipeline.Query, *stream) error {
	return errNeedsDatabase
}

func (b *builder) aggregate(context.Context, *pipeline.Query, *stream) error { return errNeedsDatabase }
