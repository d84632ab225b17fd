package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sluice-ml/sluice/local/stack/registry"
	"github.com/sluice-ml/sluice/local/stack/tutorial"
)

// inputs are the ones that the main job was not tuned to.
func (l *lab) inputs(ctx context.Context) error {
	variant := func(topic string, value func(int) []byte, options ...kgo.Opt) job {
		return irisJob(feed{topic, 1, l.Records / 2, value, options})
	}
	const spared = "i % 20 <> 7"
	bad := variant("bad", func(i int) []byte {
		if record := tutorial.Record(i); i%20 == 7 {
			return record[:len(record)-30]
		}
		return tutorial.Record(i)
	})
	bad.check = wantRows(bad.records, irisClasses(), spared)
	for _, input := range []struct {
		title string
		job
	}{
		{"Plain JSON", variant("plain", payload)},
		{"Three schemas in turn", variant("schemas", func(i int) []byte {
			return bytes.Replace(tutorial.Record(i), []byte(`"iris_data"`), fmt.Appendf(nil, `"iris_data_v%d"`, i%3), 1)
		})},
		{"zstd batches", variant("zstd", tutorial.Record, kgo.ProducerBatchCompression(kgo.ZstdCompression()))},
		{"5% bad records", bad},
	} {
		_, err := l.compare(ctx, input.title, backlogMeasures,
			l.drain("sluice", input.job, sluice(irisPipeline())), l.drain("tuned Python", input.job, tunedPython(1)))
		if err != nil {
			return err
		}
	}

	clean := variant("clean", tutorial.Record)
	refused := clean
	refused.schema += "; ALTER TABLE iris_prediction ADD CHECK (" + strings.Replace(spared, "i", indexOfRow, 1) + ")"
	refused.check = bad.check
	_, err := l.compare(ctx, "Rows refused by a CHECK constraint", backlogMeasures,
		l.drain("sluice, none", clean, sluice(irisPipeline())), l.drain("sluice, 5%", refused, sluice(irisPipeline())))
	if err != nil {
		return err
	}
	return l.forest(ctx)
}

// payload is record i without its envelope.
func payload(i int) []byte {
	_, rest, _ := bytes.Cut(tutorial.Record(i), []byte(`"payload":`))
	return rest[:len(rest)-1]
}

func (l *lab) forest(ctx context.Context) error {
	interpreter, err := peersPython(ctx)
	if err != nil {
		return err
	}
	model := filepath.Join(l.dir, "forest.onnx")
	printed, err := exec.CommandContext(ctx, interpreter, filepath.Join(peersDir, "forest.py"), model).Output()
	if err != nil {
		return fmt.Errorf("train the forest: %w", err)
	}
	var sample struct {
		Rows    [][]json.Number
		Classes []int
	}
	if err := json.Unmarshal(printed, &sample); err != nil {
		return err
	}
	var names []string
	for i := range sample.Rows[0] {
		names = append(names, fmt.Sprint("f", i))
	}
	j := irisJob(feed{topic: "forest", partitions: 1, records: l.Records / 5, value: func(i int) []byte {
		record := fmt.Appendf(nil, `{"timestamp":"%s"`, tutorial.Time(i).Format("2006-01-02 15:04:05.000"))
		for column, value := range sample.Rows[i%len(sample.Rows)] {
			record = append(record, `,"`+names[column]+`":`+value.String()...)
		}
		return append(record, '}')
	}})
	j.check = wantRows(j.records, sample.Classes, "true")
	pipeline := fmt.Sprintf(`
		CREATE STREAM wide (timestamp TIMESTAMP, %[1]s DOUBLE) WITH (KAFKA_TOPIC = 'forest');
		CREATE MODEL forest (%[1]s DOUBLE) RETURNS INT WITH (URI = 'forest.onnx');
		INSERT INTO iris_prediction (timestamp, iris_class) SELECT timestamp, PREDICT(forest) FROM wide;`, strings.Join(names, " DOUBLE, "))
	_, err = l.compare(ctx, "100 features and 200 trees", backlogMeasures, l.drain("sluice", j, sluice(pipeline)),
		l.drain("tuned Python", j, tunedPython(1, "MODEL="+model, "FEATURES="+strings.Join(names, ","), "THREADS=0")))
	return err
}

func (l *lab) formats(ctx context.Context) error {
	server := registry.Start()
	defer server.Close()
	records := l.Records / 2
	contenders := []contender{l.drain("JSON with a Connect schema", irisJob(tutorialFeed(1, records)), sluice(irisPipeline()))}
	for _, format := range server.Iris() {
		j := irisJob(feed{topic: l.unique("format"), partitions: 1, records: records, value: format.Record})
		contenders = append(contenders, l.drain(format.Name, j, sluice(string(format.Pipeline), "SLUICE_SCHEMA_REGISTRY="+server.URL)))
	}
	debezium := irisJob(feed{topic: "debezium", partitions: 1, records: records, value: func(i int) []byte {
		return fmt.Appendf(nil, `{"before":null,"after":%s,"source":{"connector":"postgresql","lsn":%d},"op":"c","ts_ms":1}`, payload(i), i)
	}})
	raw := irisJob(feed{topic: "raw", partitions: 1, records: records, value: func(i int) []byte {
		return tutorial.Time(i).AppendFormat(nil, "2006-01-02 15:04:05.000")
	}})
	raw.check = wantRows(records, []int{0}, "true")
	contenders = append(contenders, l.drain("Debezium", debezium, sluice(irisPipeline())), l.drain("RAW, no model", raw, sluice(`
		CREATE STREAM lines (timestamp TIMESTAMP) WITH (KAFKA_TOPIC = 'raw', VALUE_FORMAT = 'RAW');
		INSERT INTO iris_prediction (timestamp, iris_class) SELECT timestamp, ROWPARTITION FROM lines;`)))
	_, err := l.compare(ctx, "sluice by format", backlogMeasures, contenders...)
	return err
}
