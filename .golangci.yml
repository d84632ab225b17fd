version: "2"

run:
  build-tags: [real, image]
  allow-parallel-runners: true

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
  uniq-by-line: false

formatters:
  enable: [gofmt]

linters:
  default: standard # errcheck, govet, ineffassign, staticcheck, unused
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errname
    - errorlint
    - forbidigo
    - gocheckcompilerdirectives
    - gocognit
    - gocritic
    - intrange
    - makezero
    - mirror
    - nilnesserr
    - nolintlint
    - nosprintfhostport
    - reassign
    - revive
    - unconvert
    - usestdlibvars
    - wastedassign

  settings:
    depguard:
      rules:
        function:
          files: ["**/function/**", "!$test"]
          deny:
            - { pkg: github.com/sluice-ml/sluice/runtime, desc: the function knows no runtime }
            - { pkg: github.com/sluice-ml/sluice/local, desc: the function knows no local tool }
            - { pkg: github.com/confluentinc, desc: the function uses no broker client }
            - { pkg: github.com/twmb/franz-go, desc: the function uses no broker client }
            - { pkg: cloud.google.com, desc: the function uses no broker client }
            - { pkg: github.com/aws/aws-lambda-go, desc: the function uses no Lambda package }
        runtime:
          files: ["${config-path}/runtime/**", "!$test"]
          deny:
            - { pkg: github.com/sluice-ml/sluice/local, desc: a runtime knows no local tool }
        lambda:
          files: ["**/runtime/lambda/**", "**/runtime/config/**", "!$test"]
          deny:
            - { pkg: github.com/confluentinc, desc: the Lambda binary must not link librdkafka }
            - { pkg: github.com/sluice-ml/sluice/runtime/kafka, desc: the Lambda binary must not link librdkafka }
            - { pkg: github.com/sluice-ml/sluice/runtime/pubsub, desc: the Lambda binary must not link Pub/Sub }
            - { pkg: cloud.google.com, desc: the Lambda binary must not link Pub/Sub }
        testkit:
          files: ["!$test"]
          deny:
            - { pkg: github.com/sluice-ml/sluice/local/testkit, desc: it is for _test files }
    errcheck:
      exclude-functions:
        - (github.com/jackc/pgx/v5.Tx).Rollback
    forbidigo:
      forbid:
        - pattern: ^os\.(Getenv|LookupEnv|Environ|ExpandEnv)$
          msg: the function is passed its settings
        - pattern: ^(t|b|tb)\.Skip(f|Now)?$
          msg: a missing service fails a test
    gocognit:
      min-complexity: 40
    govet:
      enable: [nilness]
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - name: blank-imports
        - name: context-keys-type
        - name: dot-imports
        - name: early-return
        - name: error-naming
        - name: error-return
        - name: increment-decrement
        - name: indent-error-flow
        - name: package-comments
        - name: receiver-naming
        - name: superfluous-else
        - name: time-equal
        - name: unreachable-code
        - name: unused-parameter
        - name: var-naming

  exclusions:
    presets: [std-error-handling]
    rules:
      - { linters: [forbidigo], text: 'use of `os\.', path-except: ^function/ }
      - { linters: [forbidigo], text: 'use of `os\.', path: _test\.go$ }
      - { linters: [gocognit], path: _test\.go$ }
