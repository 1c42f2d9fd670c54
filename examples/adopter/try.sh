#!/usr/bin/env bash
# Adopts the last commit as a new user would, in modules outside the checkout: once from a git URL and once
# from a module zip. It needs git and redis-server.
set -euo pipefail
module=github.com/resicache/resicache-go
repo=$(git -C "$(dirname "$0")" rev-parse --show-toplevel)
commit=$(git -C "$repo" rev-parse HEAD)
work=$(mktemp -d)

redis-server --port 0 --unixsocket "$work/redis.sock" --save '' --dir "$work" >/dev/null &
trap 'kill $!; rm -rf "$work"' EXIT
export GONOSUMDB=$module GOBIN=$work/bin REDIS_ADDR=$work/redis.sock

fail() { echo "adopt: $*" >&2; exit 1; }

# try <name> <version>
try() {
  mkdir "$work/$1" && cd "$work/$1"
  go mod init example.com/adopter 2>/dev/null
  go get "$module/resicache@$2" 2>get.log || fail "$(cat get.log)"

  cp "$repo/docs/quickstart/main.go" .
  go mod tidy
  [ "$(go run .)" = $'Tea house\nNoodle bar' ] || fail "the README's example printed something else"
  go list -deps . >linked.txt
  grep -q "^$module/resicache$" linked.txt || fail "the example does not link resicache"
  if grep -E 'testcontainers|miniredis|goleak|rapid|porcupine|opentelemetry|prometheus|^testing|/chaos' linked.txt; then
    fail "importing resicache links the packages above"
  fi
  echo "$1: the README's example runs, and links no test or telemetry library; go.sum has $(wc -l <go.sum) lines"

  rm main.go && cp "$repo/examples/adopter/testdata/wrapper_test.go" .
  go mod tidy
  go test -count 1 . >test.log || fail "a correct wrapper failed: $(cat test.log)"
  if PLANT_BUG=1 go test -count 1 . >test.log || ! grep -q 'P1' test.log; then
    fail "the planted bug was not reported: $(cat test.log)"
  fi
  echo "$1: the adopter's chaos test passes, and fails on P1 with the planted bug"

  go install "$module/chaos/cmd/resicache-chaos@$2"
  "$GOBIN/resicache-chaos" -servers process -subject resicache -scenario stampede >chaos.log 2>&1 || fail "$(cat chaos.log)"
  echo "$1: the chaos command installs and runs"
}

# Git is told that the module's URL is this checkout.
GONOPROXY=$module GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0="url.file://$repo.insteadOf" GIT_CONFIG_VALUE_0="https://$module" \
  try git "$commit"

# A directory that serves one version, as a module proxy does. Nested modules are no part of a zip.
version=v0.0.0-zip.c$commit
served=$work/proxy/$module/@v
mkdir -p "$served"
git -C "$repo" archive --format zip --prefix "$module@$version/" -o "$served/$version.zip" HEAD . ':!bench' ':!examples/shop'
git -C "$repo" show HEAD:go.mod >"$served/$version.mod"
echo "{\"Version\": \"$version\"}" >"$served/$version.info"
echo "$version" >"$served/list"
GOPROXY=file://$work/proxy,$(go env GOPROXY) try zip "$version"
