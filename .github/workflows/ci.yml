name: ci
on:
  push:
    branches: [main]
  pull_request:
permissions:
  contents: read
jobs:
  ci:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v7
        with:
          fetch-depth: 0 # compat builds each release from the history
      - uses: actions/setup-go@v7
        with:
          go-version-file: go.mod
      - run: sudo apt-get update && sudo apt-get install -y redis-server postgresql python3-redis
      - run: bash .ci/run
      - uses: actions/upload-artifact@v7
        if: always()
        with:
          name: reports
          path: out
          if-no-files-found: ignore

  race:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v7
        with:
          fetch-depth: 0
      - uses: actions/setup-go@v7
        with:
          go-version-file: go.mod
      - run: sudo apt-get update && sudo apt-get install -y redis-server postgresql
      - run: make race-all

  simulation:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-go@v7
        with:
          go-version-file: go.mod
      - run: make sim-exact sim-long SIM_RUNS=600

  adopt:
    runs-on: ubuntu-latest
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-go@v7
        with:
          go-version-file: go.mod
      - run: sudo apt-get update && sudo apt-get install -y redis-server
      - run: make adopt

  specs:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-go@v7
        with:
          go-version-file: go.mod
      - run: sudo apt-get update && sudo apt-get install -y redis-server default-jre-headless
      - run: make tla mutants

  chaos:
    runs-on: ubuntu-latest
    timeout-minutes: 20
    strategy:
      fail-fast: false
      matrix:
        image: ["redis:7.0", "redis:8", "valkey/valkey:8"]
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-go@v7
        with:
          go-version-file: go.mod
      - run: make chaos CHAOS_SERVERS=docker
        env:
          RESICACHE_REDIS_IMAGE: ${{ matrix.image }}
      - uses: actions/upload-artifact@v7
        if: always()
        with:
          name: chaos-${{ strategy.job-index }}
          path: out/chaos
