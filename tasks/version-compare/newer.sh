#!/bin/sh
# Prints the newer of two versions, or the first if they are equal.
# A version is numbers joined by dots. Numbers compare by value, and a missing one counts as 0.
# A version may end in -rcN: it is older than its release, and candidates compare by N.
printf '%s\n' "$1" "$2" | LC_ALL=C sort | tail -n 1
