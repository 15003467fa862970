#!/bin/sh
# greet.sh runs in a process of its own, so it cannot end this test early.
expect() {
    wanted=$1
    shift
    printed=$(sh greet.sh "$@")
    if [ "$printed" != "$wanted" ]; then
        echo "greet.sh $* printed '$printed', and should print '$wanted'"
        exit 1
    fi
}

expect "Hello, Ada!" Ada
expect "Hello, Grace Hopper!" "Grace Hopper"
expect "Hello, world!"
echo "all greetings are right"
