package lambda

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/secretsmanager"
	"github.com/jackc/pgx/v5"
)

// secretTimeout leaves room for a message within the 10 seconds that Lambda gives a start.
const secretTimeout = 6 * time.Second

// secrets reads Secrets Manager as the function's role, whose keys Lambda puts in
// the environment. Unlike the SDK's default chain, it looks nowhere else.
type secrets struct{ client *secretsmanager.Client }

func newSecrets() secrets {
	options := secretsmanager.Options{
		Region: os.Getenv("AWS_REGION"),
		Credentials: credentials.NewStaticCredentialsProvider(
			os.Getenv("AWS_ACCESS_KEY_ID"), os.Getenv("AWS_SECRET_ACCESS_KEY"), os.Getenv("AWS_SESSION_TOKEN")),
	}
	if endpoint := cmp.Or(os.Getenv("AWS_ENDPOINT_URL_SECRETS_MANAGER"), os.Getenv("AWS_ENDPOINT_URL")); endpoint != "" {
		options.BaseEndpoint = &endpoint
	}
	return secrets{secretsmanager.New(options)}
}

// read unmarshals a secret's JSON into value.
func (s secrets) read(ctx context.Context, id string, value any) error {
	ctx, cancel := context.WithTimeout(ctx, secretTimeout)
	defer cancel()
	secret, err := s.client.GetSecretValue(ctx, &secretsmanager.GetSecretValueInput{SecretId: &id})
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return fmt.Errorf("read secret %s: no answer from Secrets Manager; the function's subnets need a VPC endpoint for it, or a NAT gateway", id)
	case err != nil:
		return fmt.Errorf("read secret %s: %w", id, err)
	case json.Unmarshal([]byte(aws.ToString(secret.SecretString)), value) != nil: // that error may quote the secret
		return fmt.Errorf("secret %s is not a JSON object of names and texts: save it as key/value pairs", id)
	}
	return nil
}

// export sets an environment variable for each of a secret's keys.
func (s secrets) export(ctx context.Context, id string) error {
	var variables map[string]string
	if err := s.read(ctx, id, &variables); err != nil {
		return err
	}
	for name, value := range variables {
		if os.Setenv(name, value) != nil {
			return fmt.Errorf("secret %s has a key or a value that cannot be an environment variable: look for an empty key, or one with =", id)
		}
	}
	return nil
}

// rdsSecret is a database secret. One that RDS manages itself has no address.
type rdsSecret struct {
	Username string      `json:"username"`
	Password string      `json:"password"`
	Host     string      `json:"host"`
	Port     json.Number `json:"port"`
	Database string      `json:"dbname"`
}

// login returns a hook that reads the secret before each new connection. Those
// are rare, and open ones outlive a rotation, so no stale password is ever tried.
// DATABASE_URL's address wins over the secret's, since it may be a proxy's.
func (s secrets) login(id string, hasAddress bool) func(context.Context, *pgx.ConnConfig) error {
	return func(ctx context.Context, config *pgx.ConnConfig) error {
		var secret rdsSecret
		if err := s.read(ctx, id, &secret); err != nil {
			return err
		}
		if secret.Username == "" || secret.Password == "" {
			return fmt.Errorf(`secret %s lacks "username" or "password": SLUICE_DATABASE_SECRET takes an RDS secret`, id)
		}
		config.User, config.Password = secret.Username, secret.Password
		if hasAddress {
			config.Database = cmp.Or(config.Database, secret.Database)
			return nil
		}
		if err := secret.address(config); err != nil {
			return fmt.Errorf("secret %s %w: set DATABASE_URL to postgres://HOST:5432/DATABASE?sslmode=require", id, err)
		}
		return nil
	}
}

func (r rdsSecret) address(config *pgx.ConnConfig) error {
	if r.Host == "" {
		return errors.New(`has no "host"`)
	}
	address := url.URL{
		Scheme: "postgres", Host: net.JoinHostPort(r.Host, cmp.Or(r.Port.String(), "5432")), Path: cmp.Or(r.Database, "postgres"),
		RawQuery: "sslmode=" + url.QueryEscape(cmp.Or(strings.TrimSpace(os.Getenv("PGSSLMODE")), "require")),
	}
	parsed, err := pgx.ParseConfig(address.String())
	if err != nil {
		return fmt.Errorf("has an address that cannot be used (%w)", err)
	}
	config.Host, config.Port, config.Database = parsed.Host, parsed.Port, parsed.Database
	config.TLSConfig, config.Fallbacks = parsed.TLSConfig, parsed.Fallbacks
	return nil
}
