//go:build real

package server_test

import (
	"os"
	"testing"

	"github.com/sluice-ml/sluice/function/data"
	"github.com/sluice-ml/sluice/local/stack/emulator"
	"github.com/sluice-ml/sluice/local/stack/tutorial"
	"github.com/sluice-ml/sluice/local/testkit"
)

func TestTheShownPipelineCarriesOnOnLambda(t *testing.T) {
	w := newWorld(t)
	n := w.serve()
	n.do(irisFile(t))
	w.flowers(0, 40)
	w.await(predictions, "40")
	testkit.Must(t, os.WriteFile(w.settings.Pipeline, []byte(n.do("SHOW PIPELINE")[0]), 0o600))
	n.stop()

	bootstrap, err := emulator.Build(t.Context(), testkit.Root(t))
	testkit.Must(t, err)
	dir := t.TempDir()
	testkit.Must(t, emulator.Package(t.Context(), bootstrap, w.settings.Pipeline, dir))
	lambda, err := emulator.Start(t.Context(), emulator.Options{Dir: dir, Env: []string{"DATABASE_URL=" + w.settings.Database}})
	testkit.Must(t, err)
	defer lambda.Close()

	// A new trigger starts at the earliest record, so it delivers the server's 40 again.
	var records []data.Record
	for i := range 80 {
		records = append(records, data.Record{Topic: tutorial.Topic, Partition: int32(i % 4), Offset: int64(i / 4), Value: tutorial.Record(i)})
	}
	_, err = lambda.Invoke(t.Context(), emulator.Event(records))
	testkit.Must(t, err)
	testkit.Must(t, tutorial.Verify(t.Context(), w.settings.Database, 0, 80))
}
