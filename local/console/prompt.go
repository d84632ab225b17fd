package console

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"strings"

	"github.com/peterh/liner"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/sluice-ml/sluice/function/pipeline"
)

const help = `End a statement with a semicolon. Ctrl-C ends a query or clears the prompt; exit or Ctrl-D leaves.

  CREATE STREAM | MODEL | TABLE …, INSERT INTO … SELECT …   as in a pipeline file
  DROP STREAM | MODEL | TABLE | QUERY [IF EXISTS] name
  SHOW STREAMS | TABLES | MODELS | QUERIES | PIPELINE
  DESCRIBE name
  EXPLAIN query
  INSERT INTO stream (column, …) VALUES (…), …
  SELECT … FROM table
  SELECT … FROM stream [EMIT CHANGES] [LIMIT n]
  SET 'auto.offset.reset' = 'earliest'                      where EMIT CHANGES starts`

// Text returns a script's file as text. JSON would carry bytes that are not
// UTF-8 as other characters, without a word.
func Text(script []byte) (string, error) {
	if _, err := pipeline.Lex("sql", script); err != nil {
		return "", err
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), script)
	return string(text), err
}

// Script runs statements and prints their answers.
func Script(ctx context.Context, client *Client, printer *Printer, sql string) error {
	return errors.Join(client.Run(ctx, sql, printer.Print), printer.End())
}

// Prompt reads statements from the terminal until its user leaves or ctx ends.
// It handles Ctrl-C itself. History is kept in the named file, if there is one.
func Prompt(ctx context.Context, client *Client, printer *Printer, history string) error {
	// An empty request tells of a wrong address or token before anything is typed.
	if err := Script(ctx, client, printer, ""); err != nil {
		return err
	}
	fmt.Fprintln(printer.Notes, `Connected. Type "help" for the statements.`)

	s := session{client: client, printer: printer, history: history, editor: liner.NewLiner()}
	defer s.editor.Close()
	s.editor.SetCtrlCAborts(true)
	s.editor.SetMultiLineMode(true)
	// Without a completer a pasted tab would vanish, and join the words around it.
	s.editor.SetWordCompleter(func(line string, at int) (string, []string, string) {
		runes := []rune(line)
		return string(runes[:at]), []string{"  "}, string(runes[at:])
	})
	if kept, err := os.ReadFile(history); err == nil {
		_, _ = s.editor.ReadHistory(bytes.NewReader(kept)) // it keeps the lines before a damaged one
	}

	// A Ctrl-C that falls between a query and the next prompt must not end the process.
	stray := make(chan os.Signal, 1)
	signal.Notify(stray, os.Interrupt)
	defer signal.Stop(stray)

	left := make(chan error, 1)
	go func() { left <- s.loop(ctx) }()
	select {
	case err := <-left:
		return err
	case <-ctx.Done():
		return nil
	}
}

type session struct {
	client  *Client
	printer *Printer
	editor  *liner.State
	history string
}

func (s *session) loop(ctx context.Context) error {
	for {
		sql, err := s.read()
		switch {
		case errors.Is(err, liner.ErrPromptAborted):
		case errors.Is(err, io.EOF):
			fmt.Fprintln(s.printer.Notes)
			return nil
		case err != nil:
			return err
		case command(sql) == "exit":
			return nil
		case command(sql) == "help":
			fmt.Fprintln(s.printer.Notes, help)
		default:
			s.remember(sql)
			s.run(ctx, sql)
		}
	}
}

// command returns "exit" or "help" for the console's own words, which need no semicolon.
func command(line string) string {
	switch strings.ToLower(strings.Trim(line, "; \t\n")) {
	case "exit", "quit", `\q`:
		return "exit"
	case "help", "?", `\?`:
		return "help"
	default:
		return ""
	}
}

func (s *session) read() (string, error) {
	var sql string
	for prompt := "sluice> "; ; prompt = "     -> " {
		line, err := s.editor.Prompt(prompt)
		if err != nil {
			return "", err
		}
		if sql += line + "\n"; command(sql) != "" || pipeline.Complete([]byte(sql)) {
			return sql, nil
		}
	}
}

func (s *session) run(ctx context.Context, sql string) {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt)
	defer stop()
	switch err := Script(ctx, s.client, s.printer, sql); {
	case ctx.Err() != nil:
		fmt.Fprintln(s.printer.Notes, "Stopped")
	case err != nil:
		fmt.Fprintln(s.printer.Notes, "Error:", err)
	}
}

// remember adds a statement to the history as one line.
func (s *session) remember(sql string) {
	if tokens, err := pipeline.Lex("", []byte(sql)); err == nil {
		sql = pipeline.Expr(tokens).String() // on one line, a comment would swallow what follows it
	}
	for line := range strings.Lines(sql) {
		s.editor.AppendHistory(strings.TrimSuffix(line, "\n"))
	}
	if s.history == "" {
		return
	}
	var kept bytes.Buffer
	_, err := s.editor.WriteHistory(&kept)
	// Only its owner may read the file, as a statement can hold a secret.
	if err = errors.Join(err, os.MkdirAll(filepath.Dir(s.history), 0o700), os.WriteFile(s.history, kept.Bytes(), 0o600)); err != nil {
		fmt.Fprintln(s.printer.Notes, "Warning: history is not saved:", err)
		s.history = ""
	}
}
