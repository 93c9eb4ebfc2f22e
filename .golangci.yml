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
      # Assembly reads it.
      - linters: [unused]
        path: helper/internal/signals/
        text: var pipeEnd
      # A device number is written major<<8 | minor, even where minor is 0.
      - linters: [staticcheck]
        text: SA4016
        source: '<<8 \| 0\b'

formatters:
  enable:
    - gofmt

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
