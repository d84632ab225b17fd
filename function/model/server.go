package model

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strings"

	"github.com/sluice-ml/sluice/function/data"
)

// The values of PROTOCOL.
const (
	protocolJSON   = "json"
	protocolMLflow = "mlflow"
	protocolOIP    = "oip"
)

const (
	// Enough requests of one record to hide the network's delay.
	recordConcurrency = 16

	batchConcurrency = 4
	defaultBatchSize = 1000
)

// dialect is how one protocol spells a request and its reply.
type dialect struct {
	address string
	feeds   []feed
	chunk   int
	request func(inputs []*data.Column, rows []int) []byte
	reply   func(body []byte, rows int) (outputs, error)
}

// serverModel asks a server. Only a declaration's faults are permanent: a
// server that answers wrongly today may be put right while sluice waits.
type serverModel struct {
	*scorer
	url     *url.URL
	client  *client
	dialect func(ctx context.Context, probabilities bool) (dialect, error)
	forget  func() // drops what was learned from the server
}

var oipPath = regexp.MustCompile(`/v2/models/[^/]+(/versions/[^/]+)?(/infer)?/?$`)

func protocolOf(server *url.URL) string {
	switch {
	case strings.HasSuffix(server.Path, "/invocations"):
		return protocolMLflow
	case oipPath.MatchString(server.Path):
		return protocolOIP
	default:
		return protocolJSON
	}
}

func openServer(s *settings, server *url.URL) (Model, error) {
	protocol := cmp.Or(s.protocol, protocolOf(server))
	concurrency := cmp.Or(s.concurrency, batchConcurrency)
	if protocol == protocolJSON {
		concurrency = cmp.Or(s.concurrency, recordConcurrency)
	}
	m := &serverModel{
		scorer: newScorer(s, concurrency), url: server, forget: func() {},
		client: newClient(server, s, concurrency),
	}
	switch protocol {
	case protocolJSON:
		m.dialect = m.recordDialect
	case protocolMLflow:
		m.dialect = m.mlflowDialect
	case protocolOIP:
		o, err := newOIP(s, m.client, server)
		if err != nil {
			return nil, err
		}
		m.dialect, m.forget = o.dialect, o.forget
	}
	return m, nil
}

func (m *serverModel) Predict(ctx context.Context, inputs []*data.Column, probabilities bool) (Prediction, error) {
	b, err := m.backend(ctx, probabilities)
	if err != nil {
		return Prediction{}, m.explain(err)
	}
	prediction, err := m.predict(ctx, b, inputs)
	return prediction, m.explain(err)
}

// Check has the server score one row.
func (m *serverModel) Check(ctx context.Context, probabilities bool) error {
	b, err := m.backend(ctx, probabilities)
	if err == nil {
		err = m.prove(ctx, b, nil, nil)
	}
	return m.explain(err)
}

func (m *serverModel) explain(err error) error {
	if err == nil || data.IsPermanent(err) {
		return err
	}
	m.forget() // the server may have been given another model
	return fmt.Errorf("model %s at %s: %w", m.decl.Name, shown(m.url), err)
}

func (m *serverModel) Close() error {
	m.client.http.CloseIdleConnections()
	return nil
}

func (m *serverModel) backend(ctx context.Context, probabilities bool) (*backend, error) {
	b := &backend{overJSON: true, version: cmp.Or(m.version, "unknown")}
	if probabilities {
		if b.classes = m.classes; b.classes == nil {
			return nil, m.decl.Pos.Errorf("model %s: a server does not name its classes; list them as CLASSES to use PREDICT_PROBA", m.decl.Name)
		}
	}
	d, err := m.dialect(ctx, probabilities)
	if err != nil {
		return nil, err
	}
	b.feeds, b.chunk = d.feeds, d.chunk
	b.score = func(ctx context.Context, inputs []*data.Column, rows []int) (a answer, err error) {
		err = m.client.call(ctx, d.address, d.request(inputs, rows), func(body []byte) error {
			out, err := d.reply(body, len(rows))
			if err != nil {
				return fmt.Errorf("%w, in the reply %q", err, m.client.quote(string(body[:min(len(body), maxErrorBytes)])))
			}
			if out.version = m.client.quote(out.version); m.version != "" {
				out.version = m.version
			}
			a, err = m.read(out, rows, b.classes)
			return err
		})
		return a, err
	}
	return b, nil
}

// recordDialect is the tutorial's API: one record's inputs by name, and an object back.
func (m *serverModel) recordDialect(_ context.Context, probabilities bool) (dialect, error) {
	names := m.quotedInputs()
	return dialect{
		address: m.url.String(), chunk: 1,
		request: func(inputs []*data.Column, rows []int) []byte {
			body := append(make([]byte, 0, 32*len(inputs)), '{')
			for i, column := range inputs {
				body = append(append(body, names[i]...), ':')
				body = append(appendJSON(body, column, rows[0]), ',')
			}
			return closeList(body, '}')
		},
		reply: func(body []byte, _ int) (outputs, error) {
			r := m.newReply(body, probabilities)
			return r.finish(r.readRow())
		},
	}, nil
}

func (m *serverModel) mlflowDialect(_ context.Context, probabilities bool) (dialect, error) {
	head := `{"dataframe_split":{"columns":[` + strings.Join(m.quotedInputs(), ",") + `],"data":[`
	return dialect{
		address: m.url.String(), chunk: cmp.Or(m.batchSize, defaultBatchSize),
		request: func(inputs []*data.Column, rows []int) []byte {
			body := append(make([]byte, 0, len(head)+8*len(inputs)*len(rows)), head...)
			for _, row := range rows {
				body = append(body, '[')
				for _, column := range inputs {
					body = append(appendJSON(body, column, row), ',')
				}
				body = append(closeList(body, ']'), ',')
			}
			return append(closeList(body, ']'), "}}"...)
		},
		reply: func(body []byte, rows int) (outputs, error) {
			r := m.newReply(body, probabilities)
			got := 0
			err := r.readObject(func(name string) error {
				if name != "predictions" {
					return r.SkipValue()
				}
				if r.PeekKind() == '{' {
					return errors.New("predictions is an object; have the model return a list, an array or a data frame")
				}
				return r.readArray(func() error {
					got++
					return r.readRow()
				})
			})
			if err == nil && got != rows {
				err = fmt.Errorf("%d predictions came for %d rows", got, rows)
			}
			return r.finish(err)
		},
	}, nil
}
