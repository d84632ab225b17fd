//go:build real

package chaos

import (
	"bytes"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"regexp"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/sluice-ml/sluice/local/stack/tutorial"
)

// proxy stands before PostgreSQL, to time faults by what a worker is sending.
type proxy struct {
	listener net.Listener
	cut      chan struct{} // taken by the next batch to commit
	copies   sync.Map      // a table's name to a func() for the next COPY into it
}

func startProxy(t *testing.T, server string) *proxy {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	p := &proxy{listener: listener, cut: make(chan struct{})}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go p.relay(client, server)
		}
	}()
	return p
}

func (p *proxy) addr() string { return p.listener.Addr().String() }

func (p *proxy) onCopy(table string, do func()) { p.copies.Store(table, do) }

var copyInto = regexp.MustCompile(`(?i)COPY (?:"?public"?\.)?"?(\w+)`)

func (p *proxy) relay(client net.Conn, address string) {
	defer client.Close()
	server, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	defer server.Close()
	go func() {
		_, _ = io.Copy(client, server)
		_ = client.Close()
	}()
	buffer, settling := make([]byte, 64<<10), false
	for {
		n, err := client.Read(buffer)
		if err != nil {
			return
		}
		sent := buffer[:n]
		settling = settling || bytes.Contains(sent, []byte("settle_partition"))
		if settling && bytes.Contains(sent, []byte("COMMIT")) {
			settling = false
			select {
			case <-p.cut:
				_ = client.Close() // before the answer can come; PostgreSQL still gets the COMMIT
			default:
			}
		}
		if _, err := server.Write(sent); err != nil {
			return
		}
		if match := copyInto.FindSubmatch(sent[:min(n, 100)]); match != nil {
			if do, armed := p.copies.LoadAndDelete(string(match[1])); armed {
				do.(func())()
			}
		}
	}
}

// modelServer speaks MLflow's protocol, and knows each record's class by its id.
type modelServer struct {
	*httptest.Server
	spoil atomic.Pointer[spoiler]
}

// spoiler answers in place of the right classes.
type spoiler func(w http.ResponseWriter, r *http.Request, classes []int)

func answer(w http.ResponseWriter, classes []int) {
	_ = json.NewEncoder(w).Encode(map[string][]int{"predictions": classes})
}

func startModelServer(t *testing.T) *modelServer {
	m := &modelServer{}
	m.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var request struct {
			Frame struct{ Data [][1]int } `json:"dataframe_split"`
		}
		if err := json.NewDecoder(r.Body).Decode(&request); err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		var classes []int
		for _, row := range request.Frame.Data {
			classes = append(classes, tutorial.Class(row[0]))
		}
		if spoil := m.spoil.Load(); spoil != nil {
			(*spoil)(w, r, classes)
		} else {
			answer(w, classes)
		}
	}))
	t.Cleanup(m.Close)
	return m
}
