version: "2"
run:
  build-tags:
    - matrix
    - soak
linters:
  default: standard
  enable:
    - forbidigo
  settings:
    forbidigo:
      forbid:
        - pattern: ^t\.Skip(f|Now)?$
          msg: use testkit.Skip, which fails under CI
  exclusions:
    rules:
      - path: internal/testkit/
        linters:
          - forbidigo
formatters:
  enable:
    - gofmt
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
