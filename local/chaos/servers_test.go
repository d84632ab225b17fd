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
	"github.com/sluice-ml/sluice/local/testkit"
)

// proxy stands before PostgreSQL, to time faults by what a worker is sending.
type proxy struct {
	listener net.Listener
	cut      chan struct{} // taken by the next batch to commit
	refused  chan struct{} // taken by the next answer that the database is read-only or full
	copies   sync.Map      // a process's application_name to a func() for its next COPY
}

func startProxy(t *testing.T, server string) *proxy {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testkit.Must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	p := &proxy{listener: listener, cut: make(chan struct{}), refused: make(chan struct{})}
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

func (p *proxy) onCopy(process string, do func()) { p.copies.Store(process, do) }

var applicationName = regexp.MustCompile(`application_name\x00([^\x00]+)`)

// Write sees what the server answers.
func (p *proxy) Write(answer []byte) (int, error) {
	const readOnly, diskFull = "C25006\x00", "C53100\x00"
	if bytes.Contains(answer, []byte(readOnly)) || bytes.Contains(answer, []byte(diskFull)) {
		take(p.refused)
	}
	return len(answer), nil
}

// take reports whether a fault was waiting on the channel, and lets it go on.
func take(waiting <-chan struct{}) bool {
	select {
	case <-waiting:
		return true
	default:
		return false
	}
}

func (p *proxy) relay(client net.Conn, address string) {
	defer client.Close()
	server, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	defer server.Close()
	go func() {
		_, _ = io.Copy(client, io.TeeReader(server, p))
		_ = client.Close()
	}()
	buffer, process, settling := make([]byte, 64<<10), "", false
	for {
		n, err := client.Read(buffer)
		if err != nil {
			return
		}
		sent := buffer[:n]
		if process == "" {
			if match := applicationName.FindSubmatch(sent); match != nil {
				process = string(match[1])
			}
		}
		settling = settling || bytes.Contains(sent, []byte("settle_partition"))
		if settling && bytes.Contains(sent, []byte("COMMIT")) {
			settling = false
			if take(p.cut) {
				_ = client.Close() // before the answer can come; PostgreSQL still gets the COMMIT
			}
		}
		if _, err := server.Write(sent); err != nil {
			return
		}
		if bytes.Contains(sent[:min(n, 20)], []byte("COPY ")) {
			if do, armed := p.copies.LoadAndDelete(process); armed {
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
