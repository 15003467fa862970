#!/bin/sh
status=0

expect() {
    actual=$(sh sum.sh "$1" "$2")
    if [ "$actual" = "$3" ]; then
        echo "ok: $1 + $2 = $3"
    else
        echo "FAILED: $1 + $2 should be $3, and sum.sh printed '$actual'"
        status=1
    fi
}

expect 2 3 5
expect 10 -4 6
expect 0 7 7
exit $status
