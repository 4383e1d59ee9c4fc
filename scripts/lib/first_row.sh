# shellcheck shell=bash

# Takes the `hookonce` on the PATH from `init` to a row, in the current folder. SIGTERM must then stop it cleanly.
gives_a_row() (
  hookonce init >/dev/null
  hookonce run 2>run.log &
  running=$!
  trap 'kill $running 2>/dev/null || true; wait' EXIT
  hookonce send --wait >/dev/null
  hookonce sql 'TABLE charges' | grep -qx '(1 row)' || fail "$(command -v hookonce) gave no row: $(tail -n 5 run.log)"
  kill $running
  wait $running || fail "SIGTERM did not stop $(command -v hookonce) cleanly"
  grep -q stopping run.log || fail "SIGTERM did not reach the binary behind $(command -v hookonce)"
)
