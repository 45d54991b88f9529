version: "2"
run:
  build-tags:
    - matrix
    - soak
linters:
  default: standard
  enable:
    - depguard
    - forbidigo
  settings:
    depguard:
      rules:
        source:
          files:
            - "!$test"
          deny:
            - pkg: crypto/rand
              desc: use math/rand/v2 for names, since a machine that has just booted can wait for entropy without end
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
