version: "2"

run:
  build-tags: [peers, frameworks, browser]

linters:
  default: standard
  enable:
    - copyloopvar
    - depguard
    - errorlint
    - forbidigo
    - gocognit
    - gocritic
    - misspell
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usetesting
  settings:
    gocognit:
      min-complexity: 35
    nolintlint:
      require-explanation: true
      require-specific: true
    forbidigo:
      analyze-types: true
      forbid:
        - pattern: ^time\.(Now|Since|Until)$
          msg: the engine takes its time from the log entry
    depguard:
      rules:
        leaves:
          files: ["**/slots/**", "**/internal/**", "!$test"]
          deny:
            - {pkg: github.com/flotilla-cache/flotilla/fsm, desc: leaves import no layer}
            - {pkg: github.com/flotilla-cache/flotilla/cluster, desc: leaves import no layer}
            - {pkg: github.com/flotilla-cache/flotilla/proxy, desc: leaves import no layer}
            - {pkg: github.com/flotilla-cache/flotilla/node, desc: leaves import no layer}
        slots:
          files: ["**/slots/**"]
          list-mode: strict
          allow: [$gostd]
        fsm:
          files: ["**/fsm/**", "!$test"]
          deny:
            - {pkg: github.com/flotilla-cache/flotilla/cluster, desc: imports go downwards}
            - {pkg: github.com/flotilla-cache/flotilla/proxy, desc: imports go downwards}
            - {pkg: github.com/flotilla-cache/flotilla/node, desc: imports go downwards}
            - {pkg: github.com/hashicorp, desc: the engine knows no Raft or gossip}
            - {pkg: net, desc: the engine does no I/O}
            - {pkg: crypto/rand, desc: the engine takes its randomness from the log entry}
        cluster:
          files: ["**/cluster/**"]
          deny:
            - {pkg: github.com/flotilla-cache/flotilla/proxy, desc: imports go downwards}
            - {pkg: github.com/flotilla-cache/flotilla/node, desc: imports go downwards}
        proxy:
          files: ["**/proxy/**", "!$test"]
          deny:
            - {pkg: github.com/flotilla-cache/flotilla/node, desc: imports go downwards}
            - {pkg: github.com/hashicorp, desc: the proxy knows no Raft or gossip}
        unsafe:
          files: ["$all", "!**/fsm/arena/**", "!**/internal/nonblock/call_linux.go"]
          deny:
            - {pkg: unsafe, desc: unsafe code lives in fsm/arena and in one system call}
  exclusions:
    presets: [std-error-handling]
    rules:
      - {linters: [forbidigo], path-except: ^fsm/}
      - {linters: [forbidigo], path: _test\.go}

formatters:
  enable: [gofmt]
