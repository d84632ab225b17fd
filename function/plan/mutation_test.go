package plan_test

import (
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/sluice-ml/sluice/function/data"
	"github.com/sluice-ml/sluice/function/pipeline"
	"github.com/sluice-ml/sluice/function/plan"
	"github.com/sluice-ml/sluice/function/store"
	"github.com/sluice-ml/sluice/local/examples"
	"github.com/sluice-ml/sluice/local/testkit"
)

// Nearly right files reach much further than random bytes do. Each must bind or
// be refused for good, with its place: any other error would be retried forever.
func TestMutatedFilesBindOrAreRefused(t *testing.T) {
	t.Parallel()
	const mutants = 500
	texts := []string{`CREATE STREAM s (k VARCHAR, v INT, doc STRUCT<a ARRAY<INT>>) WITH (KAFKA_TOPIC = 's');
		CREATE TABLE t AS SELECT doc->a, v + 1 AS w, percentile_cont(0.5) WITHIN GROUP (ORDER BY v DESC) FILTER (WHERE k > '') AS p,
			(SELECT max(v + 1) FROM pg_am) AS q FROM s WINDOW SESSION (1 MINUTE) WHERE (v > 0 AND v < 9) GROUP BY 1, v + 1 HAVING avg(v) > 1;
		CREATE TABLE u (k text PRIMARY KEY, n int);
		INSERT INTO u SELECT s.k, n FROM s, unnest(doc->a) WITH ORDINALITY AS e (n) ON CONFLICT (k) DO UPDATE SET n = excluded.n`}
	files, err := fs.Glob(examples.Files, "*/pipeline.sql")
	testkit.Must(t, err)
	for _, file := range files {
		text, err := examples.Files.ReadFile(file)
		testkit.Must(t, err)
		texts = append(texts, string(text))
	}
	r, random := newRig(t, events+tens), rand.New(rand.NewPCG(1, 2))
	bound := 0
	for range mutants {
		tokens, err := pipeline.Lex("", []byte(texts[max(0, random.IntN(len(texts)+2)-2)]))
		testkit.Must(t, err)
		i, other := random.IntN(len(tokens)), tokens[random.IntN(len(tokens))]
		other.Spaced = true
		text := pipeline.Expr(slices.Replace(tokens, i, min(len(tokens), i+random.IntN(4)), []pipeline.Token{other}[:random.IntN(2)]...)).String()
		if err := r.bindAndRollBack(text); err == nil {
			bound++
		} else if !data.IsPermanent(err) || !strings.HasPrefix(err.Error(), "p.sql:") {
			t.Errorf("%s\n%v", text, err)
		}
	}
	if bound < mutants/20 {
		t.Errorf("only %d mutants were valid", bound)
	}
}

func (r *rig) bindAndRollBack(text string) error {
	ctx := r.t.Context()
	p, err := pipeline.Parse("p.sql", []byte(text), nil)
	if err != nil {
		return err
	}
	compiled, err := plan.Compile(p, nil)
	if err != nil {
		return err
	}
	return store.New(r.pool, p, store.Options{Name: "mutant"}).Rehearse(ctx, func(s *store.Store) error {
		_, err := s.Bind(ctx, compiled)
		return err
	})
}

func TestTheDocsStatementsBind(t *testing.T) {
	r := newRig(t, "")
	blocks := regexp.MustCompile("(?s)```sql\n(CREATE.*?)```")
	for page, context := range map[string]string{
		"pipeline.md": "",
		"continuous-sql.md": `
			CREATE STREAM iris_data (timestamp TIMESTAMP, x DOUBLE, target INT) WITH (KAFKA_TOPIC = 'a');
			CREATE MODEL iris (x DOUBLE) RETURNS INT WITH (URI = 'iris.onnx');
			CREATE STREAM lines (line VARCHAR) WITH (KAFKA_TOPIC = 'b');
			CREATE STREAM readings (sensor VARCHAR, celsius DOUBLE) WITH (KAFKA_TOPIC = 'c');
			CREATE STREAM payments (id BIGINT, customer_id BIGINT, amount DOUBLE) WITH (KAFKA_TOPIC = 'd');
			CREATE STREAM fraud_scores (id BIGINT, flagged BOOLEAN) WITH (KAFKA_TOPIC = 'e');
			CREATE STREAM labels (payment_id BIGINT, fraud BOOLEAN) WITH (KAFKA_TOPIC = 'f');`,
	} {
		text, err := os.ReadFile(filepath.Join(testkit.Root(t), "docs", page))
		testkit.Must(t, err)
		found := blocks.FindAllStringSubmatch(string(text), -1)
		for _, block := range found {
			context += block[1]
		}
		if err := r.bindAndRollBack(context); err != nil || len(found) == 0 {
			t.Errorf("%s, %d blocks: %v", page, len(found), err)
		}
	}
}
