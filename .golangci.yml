version: "2"
linters:
  default: standard
  enable:
    - bodyclose
    - errorlint
    - gocritic
    - misspell
    - nolintlint
    - revive
    - rowserrcheck
    - unconvert
    - unparam
    - usestdlibvars
  settings:
    errcheck:
      exclude-functions:
        - (*github.com/mcptasks/mcptasks.Manager).Shutdown # it can only repeat its context's error
    misspell:
      ignore-rules: [cancelled, cancelling]
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets: [std-error-handling]
    paths: [node_modules]
    rules:
      - linters: [unparam] # a function in a table of cases has the table's type
        path: _test\.go
        text: '\$\d+ - result'
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/mcptasks/mcptasks]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
