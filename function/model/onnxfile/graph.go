// Package onnxfile reads what an ONNX file takes and gives, and cuts its graph
// down to the outputs that are wanted. ONNX Runtime does all the computing.
package onnxfile

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Element is the type of a tensor's values, as ONNX numbers it.
type Element int

// The elements that sluice reads and writes.
const (
	Float32 Element = 1
	Uint8   Element = 2
	Int8    Element = 3
	Int16   Element = 5
	Int32   Element = 6
	Int64   Element = 7
	Text    Element = 8
	Bool    Element = 9
	Float64 Element = 11
)

func (e Element) String() string {
	names := []string{
		"non-tensor", "float32", "uint8", "int8", "uint16", "int16", "int32", "int64",
		"string", "bool", "float16", "float64", "uint32", "uint64",
	}
	if e < 0 || int(e) >= len(names) {
		return fmt.Sprintf("type %d", int(e))
	}
	return names[e]
}

// Port is an input or an output.
type Port struct {
	Name    string
	Element Element // 0 for what is no tensor
	Shape   []int64 // -1 where the size is free; empty if the file does not say

	// Classes lists the labels of a classifier, on its label and on its scores.
	Classes []string
}

func (p Port) String() string {
	sizes := make([]string, len(p.Shape))
	for i, size := range p.Shape {
		sizes[i] = strconv.FormatInt(size, 10)
		if size < 0 {
			sizes[i] = "?"
		}
	}
	return fmt.Sprintf("%s %s[%s]", p.Name, p.Element, strings.Join(sizes, ", "))
}

// Graph is a parsed file. It refers to the bytes that it was parsed from.
type Graph struct {
	Inputs []Port

	// Outputs shows a ZipMap, which makes a map for every row, as the plain
	// tensor that goes into it.
	Outputs []Port

	model, graph message
	nodes        []node
	producers    map[string]*node
}

type node struct {
	message
	operator        string
	inputs, outputs []string
}

// Parse reads the graph's outline. ONNX Runtime checks the rest.
func Parse(file []byte) (*Graph, error) {
	g := &Graph{model: file, graph: message(file).first(modelGraph).body, producers: map[string]*node{}}
	if len(g.graph) == 0 || !g.model.wellFormed() || !g.graph.wellFormed() {
		return nil, errors.New("it is not an ONNX file, or is cut short")
	}
	for _, m := range g.graph.all(graphNode) {
		g.nodes = append(g.nodes, node{m, m.text(nodeOperator), m.texts(nodeInput), m.texts(nodeOutput)})
	}
	for i := range g.nodes {
		for _, output := range g.nodes[i].outputs {
			g.producers[output] = &g.nodes[i]
		}
	}
	weights := map[string]bool{} // old exporters list them as inputs
	for _, initializer := range g.graph.all(graphInitializer) {
		weights[initializer.text(initializerName)] = true
	}
	for _, input := range g.graph.all(graphInput) {
		if port := readPort(input); !weights[port.Name] {
			g.Inputs = append(g.Inputs, port)
		}
	}
	for _, output := range g.graph.all(graphOutput) {
		g.Outputs = append(g.Outputs, g.describe(readPort(output)))
	}
	if len(g.Inputs) == 0 || len(g.Outputs) == 0 {
		return nil, errors.New("its graph has no input or no output")
	}
	// A ZipMap names the classes of the label beside it, however that was computed.
	if len(g.Outputs) == 2 && g.zipMap(g.Outputs[1].Name) != nil {
		g.Outputs[0].Classes = g.Outputs[1].Classes
	}
	return g, nil
}

func readPort(value message) Port {
	tensor := value.first(valueType).body.first(typeTensor).body
	port := Port{Name: value.text(valueName), Element: Element(tensor.first(tensorElement).varint)}
	for _, dimension := range tensor.first(tensorShape).body.all(shapeDimension) {
		size := int64(dimension.first(dimensionValue).varint)
		if size <= 0 {
			size = -1
		}
		port.Shape = append(port.Shape, size)
	}
	return port
}

func (g *Graph) describe(output Port) Port {
	if source := g.source(output.Name); source != nil {
		output.Classes = source.classes()
	}
	if g.zipMap(output.Name) != nil {
		output.Element, output.Shape = Float32, []int64{-1, int64(len(output.Classes))}
	}
	return output
}

// source returns the node that computes a value, looking through those that only pass it on.
func (g *Graph) source(value string) *node {
	for range g.nodes { // a broken file may have a cycle
		n := g.producers[value]
		if n == nil || len(n.inputs) == 0 || !slices.Contains([]string{"Identity", "Cast", "Reshape"}, n.operator) {
			return n
		}
		value = n.inputs[0]
	}
	return nil
}

func (g *Graph) zipMap(value string) *node {
	if n := g.source(value); n != nil && n.operator == "ZipMap" && len(n.inputs) == 1 {
		return n
	}
	return nil
}

func (n *node) classes() []string {
	for _, attribute := range n.all(nodeAttribute) {
		if !strings.HasPrefix(attribute.text(attributeName), "classlabels_") {
			continue
		}
		classes := attribute.texts(attributeStrings)
		for _, label := range attribute.ints(attributeInts) {
			classes = append(classes, strconv.FormatInt(label, 10))
		}
		if len(classes) > 0 {
			return classes
		}
	}
	return nil
}

// Uses reports whether the graph has a node of that operator.
func (g *Graph) Uses(operator string) bool {
	return slices.ContainsFunc(g.nodes, func(n node) bool { return n.operator == operator })
}
