// Package iris holds the example that the demo, the tests and the benchmarks run.
//
// The data is R. A. Fisher's iris set (1936; measured by Edgar Anderson), as
// scikit-learn ships it. train.py writes iris.onnx and iris.csv.
package iris

import "embed"

// Files holds pipeline.sql, iris.onnx and iris.csv. The CSV has a header and 150
// rows: the four features, the true class, and scikit-learn's prediction.
//
//go:embed pipeline.sql iris.onnx iris.csv
var Files embed.FS
