version: "2"

run:
  tests: true
  allow-parallel-runners: true

linters:
  default: standard
  enable:
    - bidichk
    - copyloopvar
    - durationcheck
    - errorlint
    - gocheckcompilerdirectives
    - misspell
    - nolintlint
    - unconvert
    - wastedassign
  settings:
    errorlint:
      # System calls return bare errnos, and == is how Go compares those.
      comparison: false
    nolintlint:
      require-explanation: true
      require-specific: true
      # A directive can be needed on one system or processor alone.
      allow-unused: true
  exclusions:
    rules:
      - linters: [errcheck]
        source: '^\s*defer .*\bClose\('

formatters:
  enable:
    - gofmt

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
