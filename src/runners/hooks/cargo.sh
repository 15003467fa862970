#!/bin/sh
# Cargo and nextest run each test binary through this, as its target runner. It runs the binary
# unchanged, and writes to nano's report which tests it has and how the run ended.
case $1 in */deps/*) ;; *) exec "$@" ;; esac
case " $* " in *" --list "* | *" --bench "* | *" -Z"*) exec "$@" ;; esac
runner=cargo
[ -z "${NEXTEST-}" ] || runner=nextest
[ -n "${NANO_REPORTS-}" ] || exec "$@"
report=$(mktemp "$NANO_REPORTS/$runner.XXXXXX" 2>/dev/null) || exec "$@"
output=$NANO_REPORTS/.output${report##*.}
unset NANO_REPORTS
{
  echo "folder ${CARGO_MANIFEST_DIR-$PWD}"
  echo "binary ${1##*/}"
  # The first source that the compiler lists is the root of the target.
  read -r _ source _ <"$1.d" && echo "source $source"
  printf 'argument %s\n' "$@"
} >"$report" 2>/dev/null

if [ $runner = cargo ] && mkfifo "$output.pipe" 2>/dev/null; then
  # The output is passed on at once, so that the log shows where a test hangs.
  tee "$output" <"$output.pipe" &
  "$@" >"$output.pipe"
  status=$?
  # A process that a test left behind may keep the pipe open.
  tries=0
  while kill -0 $! 2>/dev/null && [ $((tries += 1)) -le 500 ]; do sleep 0.01; done
else
  "$@" >"$output"
  status=$?
  cat "$output"
fi

{
  summary=$(grep -a 'test result: ' "$output" | tail -n 1)
  [ -z "$summary" ] || echo "summary $summary"
  if [ $runner = nextest ] && [ -n "$summary" ]; then
    echo libtest
  elif grep -qa RUST_TEST_SHUFFLE_SEED "$1"; then
    echo libtest
    # With -q or --nocapture the output does not name the tests, so the binary is asked.
    if [ $runner = cargo ] && [ -n "$summary" ]; then
      "$@" --list | sed -n 's/^\(.*\): test$/listed \1/p'
      "$1" --list --ignored | sed -n 's/^\(.*\): test$/ignored \1/p'
      [ $status = 0 ] || sed -n '/^failures:$/,$s/^    \([^ ]*\)$/failed \1/p' "$output"
    fi
  fi
  echo "status $status"
} >>"$report" 2>/dev/null </dev/null
rm -f "$output" "$output.pipe"
exit $status
