#!/bin/sh
status=0
expect() {
    printed=$(sh newer.sh "$1" "$2")
    if [ "$printed" != "$3" ]; then
        echo "FAILED: the newer of $1 and $2 is $3, not $printed"
        status=1
    fi
}

expect 1.0 2.0 2.0
expect 1.2.4 1.2.3 1.2.4
expect 3.1 3.1 3.1
expect 1.9 1.10 1.10
expect 2.0-rc1 2.0 2.0
exit $status
