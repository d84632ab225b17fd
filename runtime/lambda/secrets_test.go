package lambda_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-ml/sluice/function/data"
	"github.com/sluice-ml/sluice/local/stack"
	"github.com/sluice-ml/sluice/local/stack/emulator"
	"github.com/sluice-ml/sluice/local/testkit"
	"github.com/sluice-ml/sluice/runtime/lambda"
)

// secretsManager answers GetSecretValue on loopback, from the map that it returns.
func secretsManager(t *testing.T) *sync.Map {
	secrets := new(sync.Map)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var request struct {
			ID string `json:"SecretId"`
		}
		_ = json.NewDecoder(r.Body).Decode(&request)
		if r.Header.Get("X-Amz-Target") != "secretsmanager.GetSecretValue" || r.Header.Get("X-Amz-Security-Token") != "dummy-token" ||
			!strings.Contains(r.Header.Get("Authorization"), "/eu-west-1/secretsmanager/") {
			t.Errorf("not a signed GetSecretValue: %v", r.Header)
		}
		answer := map[string]any{"__type": "ResourceNotFoundException", "message": "no such secret"}
		if secret, found := secrets.Load(request.ID); found {
			answer = map[string]any{"SecretString": secret}
		} else {
			w.WriteHeader(http.StatusBadRequest)
		}
		_ = json.NewEncoder(w).Encode(answer)
	}))
	t.Cleanup(server.Close)
	for name, value := range map[string]string{
		"AWS_ENDPOINT_URL_SECRETS_MANAGER": server.URL, "AWS_REGION": "eu-west-1", "AWS_EC2_METADATA_DISABLED": "true",
		"AWS_ACCESS_KEY_ID": "dummy", "AWS_SECRET_ACCESS_KEY": "dummy", "AWS_SESSION_TOKEN": "dummy-token",
	} {
		t.Setenv(name, value)
	}
	return secrets
}

// unset keeps a variable that the code under test sets from outliving the test.
func unset(t *testing.T, names ...string) {
	for _, name := range names {
		t.Setenv(name, "")
		testkit.Must(t, os.Unsetenv(name))
	}
}

// start builds the function from the environment, as bootstrap does.
func start(t *testing.T, manifest string) (*lambda.Handler, error) {
	t.Helper()
	dir := t.TempDir()
	t.Chdir(dir)
	testkit.Must(t, os.WriteFile(filepath.Join(dir, lambda.ManifestFile), []byte(manifest), 0o600))
	testkit.Must(t, os.WriteFile(filepath.Join(dir, lambda.PipelineFile), []byte(`
		CREATE STREAM s (n INT) WITH (KAFKA_TOPIC = '${TOPIC:-numbers}');
		CREATE TABLE t (n int);
		INSERT INTO t SELECT n FROM s;`), 0o600))
	settings, err := lambda.ReadSettings(t.Context(), dir)
	if err != nil {
		return nil, err
	}
	settings.LogLevel = slog.LevelError
	handler, err := lambda.New(t.Context(), settings, io.Discard)
	if err == nil {
		t.Cleanup(handler.Close)
	}
	return handler, err
}

func store(t *testing.T, handler *lambda.Handler, topic string, offset int64) error {
	t.Helper()
	answer, err := handler.Invoke(t.Context(), emulator.Event([]data.Record{{Topic: topic, Offset: offset, Value: []byte(`{"n":1}`)}}))
	if err == nil && !bytes.HasPrefix(answer, []byte(`{"stored":1,`)) {
		t.Errorf("answered %s", answer)
	}
	return err
}

func TestDatabaseSecretIsReadAgainAfterRotation(t *testing.T) {
	secrets := secretsManager(t)
	admin, err := pgx.Connect(t.Context(), testkit.Database(t))
	testkit.Must(t, err)
	defer admin.Close(context.Background())
	server := admin.Config()
	user := server.Database + "_owner"
	sql := func(format string, args ...any) {
		_, err := admin.Exec(t.Context(), fmt.Sprintf(format, args...))
		testkit.Must(t, err)
	}
	publish := func(password string) {
		secrets.Store("db", fmt.Sprintf(`{"username":%q,"password":%q,"engine":"postgres"}`, user, password))
	}
	sql("CREATE ROLE %s LOGIN PASSWORD 'fir/st@#%%'; ALTER DATABASE %s OWNER TO %[1]s", user, server.Database)
	publish("fir/st@#%")
	t.Setenv("SLUICE_DATABASE_SECRET", "db")
	t.Setenv("DATABASE_URL", "postgres://"+stack.Loopback(int(server.Port))+"/"+server.Database)
	handler, err := start(t, "{}")
	testkit.Must(t, err)
	testkit.Must(t, store(t, handler, "numbers", 0))

	sql("ALTER ROLE %s PASSWORD 'second'", user)
	testkit.Must(t, store(t, handler, "numbers", 1)) // on the open connection

	// Mid-rotation the database has the new password, and the secret still the old one.
	sql("SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity WHERE usename = '%s'", user)
	testkit.Eventually(t, "the old password to be refused", func() bool {
		err := store(t, handler, "numbers", 2)
		if err == nil || strings.Contains(err.Error(), "fir/st") {
			t.Fatalf("got %v", err)
		}
		return strings.Contains(err.Error(), "password authentication failed")
	})
	publish("second")
	testkit.Must(t, store(t, handler, "numbers", 2))
}

func TestDatabaseSecretMayHoldTheAddress(t *testing.T) {
	database, err := url.Parse(testkit.Database(t))
	testkit.Must(t, err)
	password, _ := database.User.Password()
	secretsManager(t).Store("db", fmt.Sprintf(`{"username":%q,"password":%q,"host":%q,"port":%s,"dbname":%q}`,
		database.User.Username(), password, database.Hostname(), database.Port(), database.Path[1:]))
	unset(t, "DATABASE_URL", "PGSSLMODE")
	t.Setenv("SLUICE_DATABASE_SECRET", "db")
	handler, err := start(t, "{}")
	testkit.Must(t, err)
	if err := store(t, handler, "numbers", 0); err == nil || !strings.Contains(err.Error(), "TLS") {
		t.Errorf("a server without TLS must be refused by default, but got %v", err)
	}
	t.Setenv("PGSSLMODE", "disable")
	testkit.Must(t, store(t, handler, "numbers", 0))
}

func TestUnusableDatabaseSecrets(t *testing.T) {
	secrets := secretsManager(t)
	unset(t, "DATABASE_URL")
	t.Setenv("SLUICE_DATABASE_SECRET", "db")
	handler, err := start(t, "{}")
	testkit.Must(t, err)
	for _, c := range []struct{ secret, want string }{
		{"", "ResourceNotFoundException"},
		{"hunter2", "not a JSON object"},
		{`{"user":"u","password":"hunter2"}`, `lacks "username" or "password"`},
		{`{"username":"u","password":"hunter2"}`, `has no "host": set DATABASE_URL`},
	} {
		if c.secret != "" {
			secrets.Store("db", c.secret)
		}
		if err := store(t, handler, "numbers", 0); err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v, want an error with %q", c.secret, err, c.want)
		}
	}
}

func TestSettingsComeFromTheSecretAndThePackage(t *testing.T) {
	secrets := secretsManager(t)
	unset(t, "DATABASE_URL", "TOPIC", "TOKEN")
	if _, err := start(t, "{}"); err == nil || !strings.Contains(err.Error(), "no database") {
		t.Errorf("a function that would store nothing must not start, but got %v", err)
	}
	const manifest = `{"variables":{"TOPIC":"packed"},"required":["TOKEN"]}`
	if _, err := start(t, manifest); err == nil || !strings.Contains(err.Error(), "TOKEN was set when the pipeline was packed") {
		t.Errorf("got %v", err)
	}
	secrets.Store("env", fmt.Sprintf(`{"TOKEN":"x","DATABASE_URL":%q}`, testkit.Database(t)))
	t.Setenv("SLUICE_ENV_SECRET", "env")
	handler, err := start(t, manifest)
	testkit.Must(t, err)
	testkit.Must(t, store(t, handler, "packed", 0))
}
