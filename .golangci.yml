version: "2"
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - misspell
    - nolintlint
    - revive
    - rowserrcheck
    - unconvert
    - usestdlibvars
  settings:
    depguard: # who may import whom, as in docs/architecture.md
      rules:
        wire:
          list-mode: strict
          files: ["**/resicache/internal/wire/**", "!$test"]
          allow:
            - $gostd
            - github.com/resicache/resicache-go/resicache/internal/wire
            - github.com/cespare/xxhash/v2
        flight:
          list-mode: strict
          files: ["**/resicache/internal/flight/**", "!$test"]
          allow:
            - iter$
            - math$
            - github.com/resicache/resicache-go/resicache/internal/wire$
        write:
          list-mode: strict
          files: ["**/resicache/internal/write/**", "!$test"]
          allow:
            - $gostd
            - github.com/resicache/resicache-go/resicache/internal/errs$
            - github.com/resicache/resicache-go/resicache/internal/link$
            - github.com/resicache/resicache-go/resicache/internal/nested$
            - github.com/resicache/resicache-go/resicache/internal/wire$
            - github.com/resicache/resicache-go/resicache/internal/work$
        link:
          list-mode: strict
          files: ["**/resicache/internal/link/**", "!$test"]
          allow:
            - $gostd
            - github.com/resicache/resicache-go/resicache/internal/wire
            - github.com/redis/go-redis/v9
            - github.com/cespare/xxhash/v2
        work:
          list-mode: strict
          files: ["**/resicache/internal/work/**", "!$test"]
          allow:
            - $gostd
            - github.com/resicache/resicache-go/resicache/internal/errs$
        bloom:
          list-mode: strict
          files: ["**/resicache/internal/bloom/**", "!$test"]
          allow:
            - $gostd
            - github.com/resicache/resicache-go/resicache/internal/errs$
            - github.com/resicache/resicache-go/resicache/internal/link$
            - github.com/resicache/resicache-go/resicache/internal/nested$
            - github.com/resicache/resicache-go/resicache/internal/wire$
            - github.com/resicache/resicache-go/resicache/internal/work$
        early:
          list-mode: strict
          files: ["**/resicache/internal/early/**", "!$test"]
          allow:
            - $gostd
            - github.com/resicache/resicache-go/resicache/internal/wire$
        tier:
          list-mode: strict
          files: ["**/resicache/internal/tier/**", "!$test"]
          allow:
            - $gostd
            - github.com/resicache/resicache-go/resicache/internal/link$
            - github.com/resicache/resicache-go/resicache/internal/wire$
            - github.com/maypok86/otter/v2
        tags:
          list-mode: strict
          files: ["**/resicache/internal/tags/**", "!$test"]
          allow:
            - $gostd
            - github.com/resicache/resicache-go/resicache/internal/errs$
            - github.com/resicache/resicache-go/resicache/internal/link$
            - github.com/resicache/resicache-go/resicache/internal/tier$
            - github.com/resicache/resicache-go/resicache/internal/wire$
        keys:
          list-mode: strict
          files: ["**/resicache/internal/keys/**", "!$test"]
          allow:
            - $gostd
            - github.com/resicache/resicache-go/resicache/internal/errs$
            - github.com/resicache/resicache-go/resicache/internal/wire$
        nested:
          list-mode: strict
          files: ["**/resicache/internal/nested/**", "!$test"]
          allow:
            - $gostd
            - github.com/resicache/resicache-go/resicache/internal/errs$
        errs:
          list-mode: strict
          files: ["**/resicache/internal/errs/**", "!$test"]
          allow:
            - $gostd
        values:
          list-mode: strict
          files: ["**/resicache/internal/values/**", "!$test"]
          allow:
            - $gostd
            - github.com/fxamacker/cbor/v2
            - github.com/cespare/xxhash/v2
        api:
          list-mode: lax
          files: ["**/resicache/*.go", "!$test"]
          deny:
            - pkg: github.com/resicache/resicache-go/resicache/internal/wire/lua
              desc: scripts are called through package wire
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
