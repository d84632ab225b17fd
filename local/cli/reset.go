package cli

import (
	"context"
	"fmt"

	"github.com/sluice-ml/sluice/runtime/config"
)

type resetCmd struct {
	Config config.Settings `embed:""`
	Yes    bool            `help:"Do it. Without this, only say what would happen."`
}

func (c *resetCmd) Run(ctx context.Context, term *terminal) error {
	app, err := buildWithStore(ctx, c.Config)
	if err != nil {
		return err
	}
	defer app.Close()
	if !c.Yes {
		return fmt.Errorf("this drops the progress, dead letters, state and maintained tables of %s, so that the next run scores "+
			"its topics from their start. Rows in tables that it inserts into stay, and will be added again unless you remove them. "+
			"Pub/Sub gives no acknowledged message again unless you seek the subscription, so its dead letters stay. Stop its workers, then pass --yes", app.Name)
	}
	if err := app.Store.Reset(ctx, app.Function.Plan().Reset); err != nil {
		return err
	}
	fmt.Fprintf(term.Out, "%s will start from the earliest record; for Lambda, run `sluice offsets --lambda` next\n", app.Name)
	return nil
}
