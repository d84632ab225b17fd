// Package tutorial makes the records that the "MLOps for MLE" tutorial's Kafka
// connector writes, as many as wanted, and knows the right row for each.
//
// Record i, from 0, is flower i mod 150 of the iris set at a fixed time plus i
// milliseconds, so a stored row's time tells which record it came from.
package tutorial

import (
	"bytes"
	"encoding/csv"
	"fmt"
	"strconv"
	"sync"
	"time"

	"github.com/sluice-ml/sluice/local/examples/iris"
)

// The tutorial's topic and consumer group.
const (
	Topic = "postgres-source-iris_data"
	Group = "iris-data-consumer-group"
)

// Flowers is the number of distinct flowers.
const Flowers = 150

const epochMillis = 1671079781000 // 2022-12-15 04:49:41 UTC

const schema = `{"type":"struct","fields":[` +
	`{"type":"int32","optional":false,"field":"id"},` +
	`{"type":"string","optional":true,"field":"timestamp"},` +
	`{"type":"double","optional":true,"field":"sepal_length"},` +
	`{"type":"double","optional":true,"field":"sepal_width"},` +
	`{"type":"double","optional":true,"field":"petal_length"},` +
	`{"type":"double","optional":true,"field":"petal_width"},` +
	`{"type":"int32","optional":true,"field":"target"}` +
	`],"optional":false,"name":"iris_data"}`

type flower struct {
	fields string // the end of the payload, from sepal_length on
	class  int
}

var flowers = sync.OnceValue(func() []flower {
	text, _ := iris.Files.ReadFile("iris.csv") // embedded, and checked by the tests
	rows, _ := csv.NewReader(bytes.NewReader(text)).ReadAll()
	all := make([]flower, Flowers)
	for i, row := range rows[1:] {
		all[i].fields = fmt.Sprintf(`"sepal_length":%s,"sepal_width":%s,"petal_length":%s,"petal_width":%s,"target":%s`,
			row[0], row[1], row[2], row[3], row[4])
		all[i].class, _ = strconv.Atoi(row[5])
	}
	return all
})

// Record returns the value of record i.
func Record(i int) []byte { return Encode(i+1, i%Flowers, Time(i)) }

// Encode returns a record of any id, flower (0 to 149) and time.
func Encode(id, flower int, at time.Time) []byte {
	buf := make([]byte, 0, len(schema)+192)
	buf = append(buf, `{"schema":`+schema+`,"payload":{"id":`...)
	buf = strconv.AppendInt(buf, int64(id), 10)
	buf = append(buf, `,"timestamp":"`...)
	buf = append(at.UTC().AppendFormat(buf, time.DateTime), '.')
	buf = strconv.AppendInt(buf, int64(at.Nanosecond()/1e6), 10) // Java's S is not padded
	buf = append(buf, `",`...)
	buf = append(buf, flowers()[flower].fields...)
	return append(buf, "}}"...)
}

// Class returns what scikit-learn predicts for record i.
func Class(i int) int { return flowers()[i%Flowers].class }

// Time returns the time of record i.
func Time(i int) time.Time { return time.UnixMilli(epochMillis + int64(i)).UTC() }

// Index is the inverse of Time.
func Index(at time.Time) int { return int(at.UnixMilli() - epochMillis) }
