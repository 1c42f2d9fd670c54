version: "2"
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - errorlint
    - misspell
    - nolintlint
    - revive
    - rowserrcheck
    - unconvert
    - usestdlibvars
  settings:
    revive:
      rules:
        - name: exported
        - name: package-comments
        - name: error-strings
        - name: error-naming
        - name: var-naming
        - name: receiver-naming
        - name: indent-error-flow
        - name: unreachable-code
  exclusions:
    presets:
      - std-error-handling
formatters:
  enable:
    - gofmt
