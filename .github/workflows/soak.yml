name: soak
on:
  schedule:
    - cron: "17 3 * * 1"
  workflow_dispatch:
permissions:
  contents: read
jobs:
  soak:
    runs-on: ubuntu-latest
    timeout-minutes: 70
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-go@v7
        with:
          go-version-file: go.mod
      - run: sudo apt-get update && sudo apt-get install -y redis-server postgresql
      - run: make soak
      - run: make shop-histories
      - run: make sim-long
      - uses: actions/upload-artifact@v7
        if: always()
        with:
          name: soak
          path: out/soak
