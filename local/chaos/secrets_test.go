package chaos

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"github.com/sluice-ml/sluice/local/stack/tutorial"
	"github.com/sluice-ml/sluice/local/testkit"
)

func TestSecretsReachNoOutputAndNoDeadLetter(t *testing.T) {
	t.Parallel()
	const kafkaPassword, modelToken, wrongPassword = "kafka-s3cret", "model-s3cret", "wrong-s3cret"
	s := newSite(t, testkit.Broker(t, kfake.EnableSASL(), kfake.Superuser("PLAIN", "reader", kafkaPassword)))
	testkit.Must(t, tutorial.ProduceValues(t.Context(), s.brokers, tutorial.Topic, 0, 5, tutorial.Record,
		kgo.SASL(plain.Auth{User: "reader", Pass: kafkaPassword}.AsMechanism())))

	// The server refuses the first flower, and quotes the request as it does so.
	model := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var body strings.Builder
		_ = r.Write(&body)
		if strings.Contains(body.String(), `"sepal_width":3.5`) {
			http.Error(w, r.URL.String()+" "+r.Header.Get("Authorization"), http.StatusUnprocessableEntity)
		} else {
			fmt.Fprint(w, `{"iris_class":0}`)
		}
	}))
	defer model.Close()
	s.edit(":-iris.onnx}'", "}', AUTHORIZATION = 'Bearer ${TOKEN}'")
	s.env = append(s.env, "MODEL_URI="+model.URL+"/predict?key="+modelToken, "TOKEN="+modelToken, "SLUICE_LOG_LEVEL=debug",
		"SLUICE_KAFKA_SASL=PLAIN", "SLUICE_KAFKA_USERNAME=reader", "SLUICE_KAFKA_PASSWORD="+kafkaPassword, "SLUICE_KAFKA_PROPERTIES=debug=all")

	var said strings.Builder
	for _, command := range []string{"run --drain", "check", "status", "dead-letters list", "offsets", "run --help"} {
		wait, output := s.start(s.command(strings.Fields(command)...))
		_ = wait() // a failure must keep the secrets too
		said.WriteString(output())
	}
	s.expectCount("iris_prediction", 4)
	s.expectCount("sluice.dead_letters d WHERE reason LIKE '%422%' AND d::text NOT LIKE '%s3cret%'", 1)

	database, err := url.Parse(s.database)
	testkit.Must(t, err)
	databasePassword, _ := database.User.Password()
	for address, complaint := range map[string]string{
		strings.Replace(s.database, databasePassword, wrongPassword, 1): "password authentication failed",
		"postgres://user:" + wrongPassword + "@127.0.0.1:1/db":          "refused",
		"postgres://user:" + wrongPassword + "@127.0.0.1:port/db":       "URL is not valid",
	} {
		_, output := s.start(s.command("run", "--database", address))
		s.awaitOutput(output, complaint)
		said.WriteString(output())
	}

	for line := range strings.Lines(said.String()) {
		if strings.Contains(line, "s3cret") || strings.Contains(line, databasePassword) {
			t.Errorf("a secret is in: %s", line)
		}
	}
}
