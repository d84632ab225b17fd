package packaging

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-ml/sluice/local/stack/tutorial"
	"github.com/sluice-ml/sluice/local/testkit"
)

// expandMacros does what Grafana does to a query, for one-minute steps over the hour of the test's records.
func expandMacros(sql string) string {
	sql = regexp.MustCompile(`\$__timeFilter\((\w+)\)`).ReplaceAllString(sql, `$1 BETWEEN '2022-12-15T04:00:00Z' AND '2022-12-15T05:00:00Z'`)
	return regexp.MustCompile(`\$__timeGroupAlias\((\w+), \$__interval\)`).ReplaceAllString(sql, `floor(extract(epoch from $1)/60)*60 AS "time"`)
}

func TestEveryPanelShowsThePipelinesWork(t *testing.T) {
	database, broker := testkit.Database(t), testkit.Broker(t)
	testkit.Must(t, tutorial.ProduceValues(t.Context(), broker, tutorial.Topic, 0, 61, func(i int) []byte {
		if i == 60 {
			return []byte("not JSON")
		}
		return tutorial.Record(i)
	}))
	run := command(t, testkit.Binary(t), "run", "--drain", "-f", "local/examples/iris/pipeline.sql", "--brokers", broker, "--database", database)
	run.Env = append(run.Env, "SLUICE_ONNXRUNTIME="+testkit.ONNXRuntime(t))
	output(t, run)

	want := map[string]string{
		"Records stored":        `^60$`,
		"Dead letters waiting":  `^1$`,
		"Since the last commit": `^\d+(\.\d+)?$`,
		"Predictions by class":  `^1671079740,class 0,50;1671079740,class 1,10$`,
		"Share of each class":   `^class 0,50;class 1,10$`,
		"Latest predictions":    `^\d+,2022-12-15 04:49:41.059,1;`,
		"Partitions":            `^iris_prediction,postgres-source-iris_data,0,60,1,0$`,
		"Latest dead letters":   `,iris_prediction,postgres-source-iris_data,0,60,decode,.`,
	}
	text, err := os.ReadFile(filepath.Join(testkit.Root(t), "infra/grafana/dashboards/sluice.json"))
	testkit.Must(t, err)
	var dashboard struct {
		Panels []struct {
			Title   string
			Targets []struct{ RawSQL string }
		}
	}
	testkit.Must(t, json.Unmarshal(text, &dashboard))
	if len(dashboard.Panels) != len(want) {
		t.Errorf("the dashboard has %d panels, and the test knows %d", len(dashboard.Panels), len(want))
	}
	conn, err := pgx.Connect(t.Context(), database)
	testkit.Must(t, err)
	defer conn.Close(t.Context())
	for _, panel := range dashboard.Panels {
		result := conn.PgConn().ExecParams(t.Context(), expandMacros(panel.Targets[0].RawSQL), nil, nil, nil, nil).Read()
		var rows []string
		for _, row := range result.Rows {
			var cells []string
			for _, cell := range row {
				cells = append(cells, string(cell))
			}
			rows = append(rows, strings.Join(cells, ","))
		}
		pattern, known := want[panel.Title]
		if got := strings.Join(rows, ";"); result.Err != nil || !known || !regexp.MustCompile(pattern).MatchString(got) {
			t.Errorf("panel %q shows %q, %v; want a match of %q", panel.Title, got, result.Err, pattern)
		}
	}
}
