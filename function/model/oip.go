package model

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/sluice-ml/sluice/function/data"
	"github.com/sluice-ml/sluice/function/model/onnxfile"
)

// The values of LAYOUT, for a server that does not list its model's inputs.
const (
	layoutMatrix  = "matrix"
	layoutColumns = "columns"
)

// oip speaks the Open Inference Protocol of KServe, Triton and MLServer.
type oip struct {
	*settings
	client   *client
	model    *url.URL // without /infer
	fallback []onnxfile.Port
	learned  atomic.Pointer[oipMetadata]
}

type oipMetadata struct {
	Inputs, Outputs []oipTensor
}

type oipTensor struct {
	Name     string
	Datatype string
	Shape    []int64
}

// datatype spells an element as the protocol does.
func datatype(element onnxfile.Element) string {
	return strings.ToUpper(strings.NewReplacer("float", "fp", "string", "bytes").Replace(element.String()))
}

func ports(tensors []oipTensor) []onnxfile.Port {
	ports := make([]onnxfile.Port, len(tensors))
	for i, t := range tensors {
		ports[i] = onnxfile.Port{Name: t.Name, Shape: t.Shape}
		for element := onnxfile.Float32; element <= onnxfile.Float64; element++ {
			if datatype(element) == t.Datatype {
				ports[i].Element = element
			}
		}
	}
	return ports
}

func modelURL(server *url.URL) *url.URL {
	model := *server
	model.Path, model.RawPath = strings.TrimSuffix(strings.TrimSuffix(server.Path, "/"), "/infer"), ""
	return &model
}

func newOIP(s *settings, client *client, server *url.URL) (*oip, error) {
	o := &oip{settings: s, client: client, model: modelURL(server)}
	numeric := !slices.ContainsFunc(s.decl.Inputs, func(input data.Field) bool { return !fills(scalarKind(input.Type), onnxfile.Float64) })
	if s.layout == layoutMatrix || s.layout == "" && numeric {
		o.fallback = []onnxfile.Port{{Name: "input-0", Element: onnxfile.Float64, Shape: []int64{-1, -1}}}
		return o, nil
	}
	for _, input := range s.decl.Inputs {
		elements := []onnxfile.Element{onnxfile.Bool, onnxfile.Int64, onnxfile.Float64, onnxfile.Text}
		i := slices.IndexFunc(elements, func(element onnxfile.Element) bool { return fills(scalarKind(input.Type), element) })
		if i < 0 {
			return nil, fmt.Errorf("the Open Inference Protocol has no tensor for %s %s; declare it as a number or as VARCHAR", input.Name, input.Type)
		}
		o.fallback = append(o.fallback, onnxfile.Port{Name: input.Name, Element: elements[i], Shape: []int64{-1, -1}})
	}
	return o, nil
}

func fetchMetadata(ctx context.Context, client *client, model *url.URL) (*oipMetadata, error) {
	const limit = 1 << 20
	var metadata oipMetadata
	err := client.call(ctx, model.String(), nil, func(body []byte) error {
		if metadata = (oipMetadata{}); len(body) > limit || json.Unmarshal(body, &metadata) != nil {
			return errors.New("the reply is not a model's metadata; check URI")
		}
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("ask for its inputs: %w", err)
	}
	return &metadata, nil
}

func inspectServer(ctx context.Context, server *url.URL) (Signature, error) {
	if protocolOf(server) != protocolOIP {
		return Signature{}, nil
	}
	client := newClient(server, &settings{}, 1)
	defer client.http.CloseIdleConnections()
	metadata, err := fetchMetadata(ctx, client, modelURL(server))
	if err != nil {
		return Signature{}, fmt.Errorf("%s: %w", shown(server), err)
	}
	return signatureOf(ports(metadata.Inputs), ports(metadata.Outputs)), nil
}

func (o *oip) forget() { o.learned.Store(nil) }

func (o *oip) dialect(ctx context.Context, probabilities bool) (dialect, error) {
	metadata := o.learned.Load()
	if metadata == nil {
		var err error
		if metadata, err = fetchMetadata(ctx, o.client, o.model); err != nil {
			return dialect{}, err
		}
		o.learned.Store(metadata)
	}
	inputs, parameters := ports(metadata.Inputs), ""
	if len(inputs) == 0 {
		if inputs = o.fallback; len(inputs) > 1 || o.layout == layoutColumns {
			parameters = `"parameters":{"content_type":"pd"},` // MLServer then makes a data frame of them
		}
	}
	feeds, err := bind(o.decl.Inputs, inputs)
	if err == nil && fixedBatch(feeds) > 1 {
		err = errors.New("its batch size is fixed; serve it with a free first dimension, or one of 1")
	}
	if err != nil {
		return dialect{}, fmt.Errorf("it does not fit: %w%s", err, o.sideBySide(inputs, ports(metadata.Outputs)))
	}
	names, err := o.outputNames(metadata, probabilities)
	if err != nil {
		return dialect{}, err
	}
	head := []byte("{" + parameters)
	if names[0] != "" {
		head = append(head, `"outputs":[`...)
		for _, name := range names {
			head = append(appendQuoted(append(head, `{"name":`...), name), "},"...)
		}
		head = append(closeList(head, ']'), ',')
	}
	return dialect{
		address: o.model.JoinPath("infer").String(), feeds: feeds,
		chunk: cmp.Or(fixedBatch(feeds), o.batchSize, defaultBatchSize),
		request: func(inputs []*data.Column, rows []int) []byte {
			return oipRequest(slices.Clone(head), feeds, inputs, rows)
		},
		reply: func(body []byte, rows int) (outputs, error) { return o.readReply(body, names, rows) },
	}, nil
}

// outputNames returns the result's name, "" if that is left to the server, and
// then that of the probabilities if they are an output apart.
func (o *oip) outputNames(metadata *oipMetadata, probabilities bool) ([]string, error) {
	result, scores := o.output, o.probabilities
	var others []string
	for _, port := range ports(metadata.Outputs) {
		if scores == "" && len(metadata.Outputs) > 1 && holdsProbabilities(port) {
			scores = port.Name
		} else if port.Name != scores {
			others = append(others, port.Name)
		}
	}
	if result == "" && len(others) > 1 {
		return nil, fmt.Errorf("it has the outputs %s; name one as OUTPUT", o.client.quote(strings.Join(others, ", ")))
	}
	if result == "" && len(others) == 1 {
		result = others[0]
	}
	if probabilities && len(metadata.Outputs) == 0 { // as MLServer's runtimes name them
		result, scores = cmp.Or(result, "predict"), cmp.Or(scores, "predict_proba")
	}
	if !probabilities || scores == "" || scores == result {
		return []string{result}, nil
	}
	return []string{result, scores}, nil
}

func oipRequest(body []byte, feeds []feed, inputs []*data.Column, rows []int) []byte {
	body = append(body, `"inputs":[`...)
	for _, f := range feeds {
		body = fmt.Appendf(appendQuoted(append(body, `{"name":`...), f.Name), `,"datatype":"%s",`, datatype(f.Element))
		if f.Element == onnxfile.Text {
			body = append(body, `"parameters":{"content_type":"str"},`...)
		}
		body = append(body, `"shape":[`...)
		for _, size := range f.shape(len(rows), f.widthAt(inputs, rows[0])) {
			body = fmt.Appendf(body, "%d,", size)
		}
		body = append(closeList(body, ']'), `,"data":[`...)
		f.each(inputs, rows, func(column *data.Column, row int) {
			if column.Type.Kind == data.Boolean && f.Element != onnxfile.Bool && !column.Null[row] {
				body = append(body, byte('0'+column.Ints[row]), ',')
			} else {
				body = append(appendJSON(body, column, row), ',')
			}
		})
		body = append(closeList(body, ']'), "},"...)
	}
	return append(closeList(body, ']'), '}')
}

func (o *oip) readReply(body []byte, names []string, rows int) (outputs, error) {
	r := o.newReply(body, false)
	tensors := make([]*tensor, len(names))
	err := r.readObject(func(member string) error {
		switch {
		case member == "model_version" && r.PeekKind() == '"':
			version, err := r.ReadToken()
			if err == nil {
				r.out.version = version.String()
			}
			return err
		case member == "outputs":
			return r.readArray(func() error { return r.readTensor(names, tensors, rows) })
		default:
			return r.SkipValue()
		}
	})
	if missing := slices.Index(tensors, nil); err == nil && missing >= 0 {
		err = fmt.Errorf("output %q is missing", names[missing])
	}
	if err == nil {
		if r.out.values = *tensors[0]; len(tensors) > 1 {
			r.out.probabilities = tensors[1]
		}
	}
	return r.finish(err)
}

// readTensor reads one output, and keeps it if it is among the names.
func (r *reply) readTensor(names []string, tensors []*tensor, rows int) error {
	var name, shape, values tensor
	err := r.readObject(func(member string) error {
		into, wanted := map[string]*tensor{"name": &name, "shape": &shape, "data": &values}[member]
		if !wanted {
			return r.SkipValue()
		}
		return r.readValues(into, false)
	})
	if err != nil {
		return err
	}
	i := slices.IndexFunc(names, func(wanted string) bool { return wanted == "" || slices.Contains(name.texts, wanted) })
	if i < 0 {
		return nil
	}
	size := int64(1)
	for _, n := range shape.ints {
		size *= n
	}
	switch {
	case tensors[i] != nil:
		return errors.New("there are several outputs; name one as OUTPUT")
	case size != int64(values.len()) || rows > 1 && (len(shape.ints) == 0 || shape.ints[0] != int64(rows)):
		return fmt.Errorf("%d values of shape %v came for %d rows", values.len(), shape.ints[:min(len(shape.ints), maxReplyDepth)], rows)
	}
	tensors[i] = &values
	return nil
}
