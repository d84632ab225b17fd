package onnxfile

import (
	"fmt"
	"runtime"
	"slices"
	"strconv"
)

// Numbered reports whether Extract gives this output as indexes into Classes.
// Text labels would otherwise cost an allocation each.
func (p Port) Numbered() bool { return p.Element == Text && len(p.Classes) > 0 }

// Extract returns a model that computes only these outputs, and their names in
// it. ONNX Runtime runs every node that it is given, wanted or not.
//
// Weights that are kept in other files are read through readFile and put in the
// model: ONNX Runtime would map those files, and crash when they are overwritten.
func (g *Graph) Extract(outputs []Port, readFile func(name string) ([]byte, error)) (model []byte, names []string, err error) {
	var tail message // the new nodes and outputs
	needed := map[string]bool{}
	for i, output := range outputs {
		value, name := output.Name, "sluice_output_"+strconv.Itoa(i)
		if zipMap := g.zipMap(value); zipMap != nil {
			value = zipMap.inputs[0]
		}
		needed[value] = true
		last := message{}.withText(nodeInput, value).withText(nodeOutput, name)
		if output.Numbered() {
			last = numberClasses(last, output.Classes)
		} else {
			last = last.withText(nodeOperator, "Identity")
		}
		// The type is left to inference: LightGBM's exporter states a wrong shape.
		tail = tail.with(graphNode, last).with(graphOutput, message{}.withText(valueName, name))
		names = append(names, name)
	}

	graph := make(message, 0, len(g.graph)+len(tail))
	for _, n := range g.nodesFor(needed) {
		graph = graph.with(graphNode, portable(n))
	}
	for f := range g.graph.fields() {
		switch {
		case f.number == graphInitializer && f.body.first(initializerLocation).varint != 0:
			initializer, err := withWeights(f.body, readFile)
			if err != nil {
				return nil, nil, err
			}
			graph = graph.with(graphInitializer, initializer)
		case f.number != graphNode && f.number != graphOutput && f.number != graphValueInfo:
			graph = append(graph, f.whole...)
		}
	}
	for f := range g.model.fields() {
		if f.number != modelGraph {
			model = append(model, f.whole...)
		}
	}
	return message(model).with(modelGraph, append(graph, tail...)), names, nil
}

// nodesFor returns, in the file's order, the nodes on which some values depend.
func (g *Graph) nodesFor(values map[string]bool) []*node {
	var pending []string
	for value := range values {
		pending = append(pending, value)
	}
	kept := map[*node]bool{}
	for len(pending) > 0 {
		n := g.producers[pending[0]]
		pending = pending[1:]
		if n != nil && !kept[n] {
			kept[n] = true
			pending = appendReads(pending, n.message, 0)
		}
	}
	var nodes []*node
	for i := range g.nodes {
		if kept[&g.nodes[i]] {
			nodes = append(nodes, &g.nodes[i])
		}
	}
	return nodes
}

// appendReads adds a node's inputs, and what the bodies of its loops and branches read.
func appendReads(reads []string, n message, depth int) []string {
	const maxDepth = 32
	reads = append(reads, n.texts(nodeInput)...)
	if depth > maxDepth || !slices.Contains([]string{"If", "Loop", "Scan", "SequenceMap"}, n.text(nodeOperator)) {
		return reads
	}
	for _, attribute := range n.all(nodeAttribute) {
		for _, inner := range attribute.first(attributeGraph).body.all(graphNode) {
			reads = appendReads(reads, inner, depth+1)
		}
	}
	return reads
}

func numberClasses(n message, classes []string) message {
	texts := message{}.withText(attributeName, "cats_strings").withInt(attributeType, stringsAttribute)
	numbers := message{}.withText(attributeName, "cats_int64s").withInt(attributeType, intsAttribute)
	for i, class := range classes {
		texts, numbers = texts.withText(attributeStrings, class), numbers.withInt(attributeInts, uint64(i))
	}
	return n.withText(nodeOperator, "CategoryMapper").withText(nodeDomain, "ai.onnx.ml").
		with(nodeAttribute, texts).with(nodeAttribute, numbers)
}

// portable spares a text pipeline the default locale, en_US.UTF-8, which
// containers and Lambda lack. C.UTF-8 changes case in the same way.
func portable(n *node) message {
	isLocale := func(attribute message) bool { return attribute.text(attributeName) == "locale" }
	if runtime.GOOS != "linux" || n.operator != "StringNormalizer" || slices.ContainsFunc(n.all(nodeAttribute), isLocale) {
		return n.message
	}
	locale := message{}.withText(attributeName, "locale").withInt(attributeType, stringAttribute).withText(attributeString, "C.UTF-8")
	return slices.Clip(n.message).with(nodeAttribute, locale)
}

func withWeights(initializer message, readFile func(string) ([]byte, error)) (message, error) {
	var inline message
	place := map[string]string{}
	for f := range initializer.fields() {
		if f.number == initializerExternal {
			place[f.body.text(entryKey)] = f.body.text(entryValue)
		} else if f.number != initializerLocation {
			inline = append(inline, f.whole...)
		}
	}
	weights, err := readFile(place["location"])
	if err != nil {
		return nil, fmt.Errorf("it keeps its weights in another file: %w", err)
	}
	size := uint64(len(weights))
	offset, _ := strconv.ParseUint(place["offset"], 10, 64) // 0 if not given
	length, err := strconv.ParseUint(place["length"], 10, 64)
	if err != nil {
		length = size - offset
	}
	if offset > size || length > size-offset {
		return nil, fmt.Errorf("its weights in %s are cut short", place["location"])
	}
	return inline.with(initializerRawData, weights[offset:offset+length]), nil
}
