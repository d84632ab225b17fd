package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v5"
	"golang.org/x/sync/errgroup"

	"github.com/sluice-ml/sluice/local/stack"
)

func (l *lab) http(ctx context.Context) error {
	j := irisJob(tutorialFeed(1, l.Records/60))
	contenders := []contender{l.withModelServer(func(uri string) contender {
		return l.drain("sluice", j, sluice(irisPipeline(), "MODEL_URI="+uri))
	})}
	for _, connections := range []int{8, 32} {
		contenders = append(contenders, l.withModelServer(func(uri string) contender { return serverAlone(uri, connections, j.records) }))
	}
	_, err := l.compare(ctx, "The tutorial's HTTP API", []measure{rate}, contenders...)
	return err
}

// withModelServer gives each run of a contender the tutorial's FastAPI server.
func (l *lab) withModelServer(at func(uri string) contender) contender {
	return contender{at("").name, func(ctx context.Context) (figures, error) {
		interpreter, err := stack.Python(ctx, filepath.Join(irisDir, "requirements.txt"))
		if err != nil {
			return nil, err
		}
		port, err := stack.FreePort()
		if err != nil {
			return nil, err
		}
		server, err := stack.Start(exec.CommandContext(ctx, interpreter, absolute(irisDir, "server.py"), "--host", "127.0.0.1", "--port", fmt.Sprint(port)))
		if err != nil {
			return nil, err
		}
		defer server.Kill()
		uri := "http://" + stack.Loopback(port) + "/predict"
		answers := func() (bool, error) { return true, predictOnce(ctx, http.DefaultClient, uri) }
		if _, err := backoff.Retry(ctx, answers, backoff.WithMaxElapsedTime(patience)); err != nil {
			return nil, err
		}
		return at(uri).run(ctx)
	}}
}

func serverAlone(uri string, connections, requests int) contender {
	return contender{fmt.Sprintf("the server alone, %d connections", connections), func(ctx context.Context) (figures, error) {
		client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: connections}}
		defer client.CloseIdleConnections()
		var callers errgroup.Group
		var asked atomic.Int64
		began := time.Now()
		for range connections {
			callers.Go(func() (err error) {
				for err == nil && asked.Add(1) <= int64(requests) {
					err = predictOnce(ctx, client, uri)
				}
				return err
			})
		}
		err := callers.Wait()
		return figures{rate: float64(requests) / time.Since(began).Seconds()}, err
	}}
}

func predictOnce(ctx context.Context, client *http.Client, uri string) error {
	const flower = `{"sepal_length":6.1,"sepal_width":2.8,"petal_length":4.0,"petal_width":1.3}`
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, uri, strings.NewReader(flower))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err == nil && string(answer) != `{"iris_class":1}` {
		err = fmt.Errorf("the server answered %s", answer)
	}
	return err
}
