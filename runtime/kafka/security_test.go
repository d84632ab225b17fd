package kafka_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"github.com/sluice-ml/sluice/local/testkit"
	"github.com/sluice-ml/sluice/runtime/kafka"
)

const password = "correct-horse-battery"

// identity is a self-signed certificate for loopback, and so its own authority.
type identity struct {
	cert, key         []byte
	certFile, keyFile string
}

func newIdentity(t *testing.T) identity {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	testkit.Must(t, err)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: rand.Text()}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, DNSNames: []string{"localhost"},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(24 * time.Hour), IsCA: true, BasicConstraintsValid: true,
	}
	certDER, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	testkit.Must(t, err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	testkit.Must(t, err)
	id := identity{
		cert: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER}), certFile: filepath.Join(t.TempDir(), "cert.pem"),
		key: pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}), keyFile: filepath.Join(t.TempDir(), "key.pem"),
	}
	testkit.Must(t, os.WriteFile(id.certFile, id.cert, 0o600))
	testkit.Must(t, os.WriteFile(id.keyFile, id.key, 0o600))
	return id
}

func (id identity) serverConfig(t *testing.T) *tls.Config {
	pair, err := tls.X509KeyPair(id.cert, id.key)
	testkit.Must(t, err)
	return &tls.Config{Certificates: []tls.Certificate{pair}}
}

func TestSettingsThatCannotWorkAreRefused(t *testing.T) {
	for want, s := range map[string]kafka.Settings{
		"needs both --kafka-cert and --kafka-key": {Cert: "client.pem"},
		"needs a mechanism":                       {Username: "u", Password: password},
		"needs SLUICE_KAFKA_USERNAME":             {SASL: "plain", Password: password},
		"use PLAIN, SCRAM-SHA-256":                {SASL: "kerberos"},
		"needs the cluster's region":              {SASL: "AWS_MSK_IAM"},
		"number 2 is not KEY=VALUE":               {Properties: []string{"client.id=a", password}},
		"commits offsets itself":                  {Properties: []string{"enable.auto.commit=true"}},
		"silent reset":                            {Properties: []string{"topic.auto.offset.reset=latest"}},
		"use --group":                             {Properties: []string{"group.id=other"}},
		`No such configuration property: "nope"`:  {Properties: []string{"nope=" + password}},
		"ssl.ca.location":                         {CA: "no-such-file.pem"},
	} {
		s.Brokers = "127.0.0.1:1"
		_, err := kafka.Offsets(t.Context(), s, []string{topic})
		expectError(t, err, want)
		if err != nil && strings.Contains(err.Error(), password) {
			t.Errorf("the password is in %q", err)
		}
	}
}

func TestRedactMasksEverySecret(t *testing.T) {
	s := kafka.Settings{Password: "one", Properties: []string{"ssl.key.password=two", "sasl.oauthbearer.client.secret = three", "client.id=four"}}
	if got, want := s.Redact("one two three four"), "xxxxx xxxxx xxxxx four"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestSASLPlain(t *testing.T) {
	r := newRig(t, 1, kfake.EnableSASL(), kfake.Superuser("PLAIN", "reader", password))
	r.produce(0, 10, kgo.SASL(plain.Auth{User: "reader", Pass: password}.AsMechanism()))
	r.settings.SASL, r.settings.Username, r.settings.Password = "plain", "reader", password
	r.drain()
	r.expect("[0,10)")
}

func TestAnUntrustedBrokerIsRefused(t *testing.T) {
	server := newIdentity(t)
	r := newRig(t, 1, kfake.TLS(server.serverConfig(t)))
	r.settings.CA = newIdentity(t).certFile
	r.expectStop("certificate verify failed", "--kafka-ca")
	r.settings.CA = server.certFile
	r.drain()
}

// No broker outside AWS checks these tokens, so this looks at the one that is sent.
func TestMSKIAMSendsASignedToken(t *testing.T) {
	for name, value := range map[string]string{
		"AWS_ACCESS_KEY_ID": "DUMMYKEY", "AWS_SECRET_ACCESS_KEY": "dummy", "AWS_SESSION_TOKEN": "", "AWS_PROFILE": "",
		"AWS_EC2_METADATA_DISABLED": "true", "AWS_ENDPOINT_URL": "http://127.0.0.1:1",
		"AWS_CONFIG_FILE": os.DevNull, "AWS_SHARED_CREDENTIALS_FILE": os.DevNull,
	} {
		t.Setenv(name, value)
	}
	server := newIdentity(t)
	b := testkit.Cluster(t, kfake.TLS(server.serverConfig(t)), kfake.SeedTopics(1, topic))
	sent := make(chan []byte, 100)
	b.Control(func(request kmsg.Request) (kmsg.Response, error, bool) {
		b.KeepControl()
		switch request := request.(type) {
		case *kmsg.SASLHandshakeRequest:
			return &kmsg.SASLHandshakeResponse{Version: request.Version, SupportedMechanisms: []string{"OAUTHBEARER"}}, nil, true
		case *kmsg.SASLAuthenticateRequest:
			sent <- request.SASLAuthBytes
			return request.ResponseKind(), nil, true
		}
		return nil, nil, false
	})

	_, err := kafka.Offsets(t.Context(), kafka.Settings{Brokers: b.Addr(), CA: server.certFile, SASL: "aws_msk_iam", Region: "eu-west-1"}, []string{topic})
	testkit.Must(t, err)
	url, err := base64.RawURLEncoding.DecodeString(regexp.MustCompile(`auth=Bearer ([\w-]+)`).FindStringSubmatch(string(<-sent))[1])
	testkit.Must(t, err)
	for _, part := range []string{"kafka.eu-west-1.amazonaws.com", "Action=kafka-cluster%3AConnect", "X-Amz-Credential=DUMMYKEY", "X-Amz-Signature="} {
		if !strings.Contains(string(url), part) {
			t.Errorf("the token %s lacks %s", url, part)
		}
	}
}
