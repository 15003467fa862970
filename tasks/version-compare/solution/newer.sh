#!/bin/sh
# Prints the newer of two versions, or the first if they are equal.
# A version is numbers joined by dots. Numbers compare by value, and a missing one counts as 0.
# A version may end in -rcN: it is older than its release, and candidates compare by N.
left=${1%%-*}.
right=${2%%-*}.
while [ -n "$left$right" ]; do
    a=${left%%.*} b=${right%%.*}
    if [ "${a:-0}" -gt "${b:-0}" ]; then echo "$1" && exit; fi
    if [ "${a:-0}" -lt "${b:-0}" ]; then echo "$2" && exit; fi
    left=${left#*.} right=${right#*.}
done
case "$1 $2" in
    *-rc*\ *-rc*) if [ "${2##*-rc}" -gt "${1##*-rc}" ]; then echo "$2"; else echo "$1"; fi ;;
    *-rc*\ *) echo "$2" ;;
    *) echo "$1" ;;
esac
