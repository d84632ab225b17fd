// Package examples embeds the example pipelines, so that the demo works outside a checkout.
package examples

import "embed"

// Files holds a folder for each example, with its pipeline.sql and models.
//
//go:embed */pipeline.sql */*.onnx
var Files embed.FS
