#!/bin/sh
# `go test -exec` runs each package's test binary through this. It runs the binary verbosely, writes
# the lines that name tests to nano's report, and prints what the binary would have printed.
case $1 in *.test) ;; *) exec "$@" ;; esac
[ -n "${NANO_REPORTS-}" ] || exec "$@"
report=$(mktemp "$NANO_REPORTS/go.XXXXXX" 2>/dev/null) || exec "$@"
output=$NANO_REPORTS/.output${report##*.}
unset NANO_REPORTS
GOFLAGS=${GOFLAGS#"-exec=$0"}
{
  echo "folder $PWD"
  grep -asHoE '^func (Test|Example|Fuzz)[^( ]*' -- *_test.go | sed 's/^/declares /'
} >"$report"

binary=$1
shift
"$binary" -test.v=true "$@" >"$output" 2>&1
status=$?
{
  grep -aE '=== RUN|--- (PASS|FAIL|SKIP): |(PASS|FAIL)$' "$output" | sed 's/^/output /'
  echo "status $status"
} >>"$report"

progress='/^(=== (RUN|PAUSE|CONT|NAME)| *--- (PASS|SKIP):) /d; s/--- (PASS|SKIP): [^ ]+ \(.*s\)$//'
# Go prints the log of a test only if it fails.
[ $status != 0 ] || progress="$progress; /^ {4,}[^ ]+\.go:[0-9]+: /d; /^ {8}/d"
case " $* " in
*" -test.v"[=\ ]*) cat "$output" ;;
*) sed -E "$progress" "$output" ;;
esac
rm -f "$output"
exit $status
