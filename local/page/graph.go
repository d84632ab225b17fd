package page

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sluice-ml/sluice/function/pipeline"
)

// graph holds names alone: no option's value but the topics is shown, since any may be a secret.
type graph struct {
	Nodes []node `json:"nodes"`
	Edges []edge `json:"edges"`
}

type node struct {
	Kind   string `json:"kind"`
	Name   string `json:"name"`
	Detail string `json:"detail"`
}

type edge struct {
	From int `json:"from"`
	To   int `json:"to"`
}

// The kinds of node. Each is a namespace, except that streams and tables share one.
const (
	topicNode  = "topic"
	modelNode  = "model"
	streamNode = "stream"
	tableNode  = "table"
)

func graphOf(p *pipeline.Pipeline) graph {
	g := graph{Nodes: []node{}, Edges: []edge{}}
	for _, source := range p.Sources {
		kind, detail, origin := streamNode, "stream, "+string(source.Format), "Kafka topic"
		if len(source.Key) > 0 {
			kind, detail = tableNode, "latest row by key"
		}
		if source.PubSub {
			origin = "Pub/Sub subscription"
		}
		to := g.add(kind, pipeline.Name{Name: source.Name}.String(), detail)
		for _, topic := range source.Topics {
			g.link(g.add(topicNode, topic, origin), to)
		}
	}
	for _, model := range p.Models {
		g.add(modelNode, pipeline.Name{Name: model.Name}.String(), "model, returns "+model.Returns.String())
	}
	for _, query := range p.Queries {
		kind, detail := describe(query)
		to := g.add(kind, query.Name, detail)
		relations := []string{query.Select.From.Name.String()}
		for _, join := range query.Select.Joins {
			relations = append(relations, join.Relation.Name.String())
		}
		for _, name := range query.Reads {
			model := g.find(name, modelNode)
			if model >= 0 {
				g.link(model, to)
			}
			if model < 0 || slices.Contains(relations, name) {
				g.link(g.add(tableNode, name, "table"), to)
			}
		}
	}
	return g
}

func (g *graph) find(name string, kinds ...string) int {
	return slices.IndexFunc(g.Nodes, func(n node) bool { return n.Name == name && slices.Contains(kinds, n.Kind) })
}

// add returns the node of that name, which it makes if there is none.
func (g *graph) add(kind, name, detail string) int {
	kinds := []string{kind}
	if kind == tableNode {
		kinds = append(kinds, streamNode)
	}
	if i := g.find(name, kinds...); i >= 0 {
		return i
	}
	g.Nodes = append(g.Nodes, node{Kind: kind, Name: name, Detail: detail})
	return len(g.Nodes) - 1
}

func (g *graph) link(from, to int) {
	if e := (edge{from, to}); from != to && !slices.Contains(g.Edges, e) {
		g.Edges = append(g.Edges, e)
	}
}

func describe(query *pipeline.Query) (kind, detail string) {
	switch window := query.Select.Window; {
	case query.Store:
		return streamNode, "stored stream"
	case query.Kind == pipeline.CreateStreamAs:
		return streamNode, "derived stream"
	case query.Kind == pipeline.InsertSelect:
		return tableNode, "table"
	case window == nil:
		return tableNode, "maintained table"
	case window.Gap > 0:
		return tableNode, "sessions, gap " + short(window.Gap)
	case window.Advance == window.Size:
		return tableNode, "windows of " + short(window.Size)
	default:
		return tableNode, "windows of " + short(window.Size) + " every " + short(window.Advance)
	}
}

// short spells a duration in the largest unit that divides it.
func short(d time.Duration) string {
	names := strings.Fields("d h min s")
	for i, unit := range []time.Duration{24 * time.Hour, time.Hour, time.Minute, time.Second} {
		if d%unit == 0 {
			return strconv.FormatInt(int64(d/unit), 10) + " " + names[i]
		}
	}
	return d.String()
}
