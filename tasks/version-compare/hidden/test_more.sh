#!/bin/sh
status=0
expect() {
    printed=$(sh newer.sh "$1" "$2")
    if [ "$printed" != "$3" ]; then
        echo "FAILED: the newer of $1 and $2 is $3, not $printed"
        status=1
    fi
}

expect 10.0 9.9.9 10.0
expect 0.2.100 0.2.99 0.2.100
expect 1.2 1.2.0 1.2
expect 1.2.0 1.2 1.2.0
expect 1.2 1.2.0.1 1.2.0.1
expect 2024.08 2024.9 2024.9
expect 3.0 3.0-rc4 3.0
expect 3.0-rc2 3.0-rc10 3.0-rc10
expect 3.0-rc10 3.0-rc2 3.0-rc10
expect 2.9 3.0-rc1 3.0-rc1
expect 3.0.0-rc1 3.0 3.0
exit $status
