#!/bin/sh
# Runs a Harbor task's tests from /tests, and makes their reward the score.
# The arguments name the reward files that count. The first that exists is read.
# Exits 1 for no reward or a reward of 0, so that nano asks whether the solution fails too.
# A reward above 1 is written as no score, so that nano gives an ERROR that quotes it.

# Nothing that the agent put into the verifier's folders may stay, and no link may redirect them.
if [ -L /logs ] || [ ! -d /logs ]; then rm -f /logs; fi
rm -rf /tests /logs/verifier &&
    mkdir -p /logs/verifier /logs/agent /logs/artifacts &&
    mv .harbor/tests /tests &&
    rm -r .harbor &&
    chmod +x /tests/test.sh || exit 1

score_file=$NANO_SCORE
unset NANO_SCORE
# Harbor ignores the status. A script with no `#!` line is one for bash.
"$(command -v bash || echo sh)" -c /tests/test.sh
echo

for name; do
    [ -f "/logs/verifier/$name" ] || continue
    rm -rf "$score_file"
    # shellcheck disable=SC2093 # Only the first file that exists is read.
    LC_ALL=C exec awk -v name="$name" -v score_file="$score_file" '
        function stop(status, message) {
            print name ": " message
            exit status
        }
        function add(key, value) {
            if (!(key in rewards)) keys[++count] = key
            rewards[key] = value + 0
        }
        { text = text $0 " " }
        END {
            gsub(/[ \t\r]+/, " ", text)
            number = "[-+]?([0-9]+[.]?[0-9]*|[.][0-9]+)([eE][-+]?[0-9]+)?"
            if (name == "reward.txt") {
                if (text !~ "^ ?" number " $") stop(1, "this is not a number: " substr(text, 1, 80))
                add("reward", text)
            } else {
                rest = sub(/^ ?[{]/, ",", text) ? text : ""
                while (match(rest, /^, ?"([^"\\]|\\.)*" ?: ?/)) {
                    key = substr(rest, 1, RLENGTH)
                    rest = substr(rest, RLENGTH + 1)
                    gsub(/^, ?"|" ?: ?$/, "", key)
                    if (!match(rest, "^(" number "|true|false) ?")) stop(1, key " is not a number")
                    add(key, rest ~ /^true/ ? 1 : rest ~ /^false/ ? 0 : substr(rest, 1, RLENGTH))
                    rest = substr(rest, RLENGTH + 1)
                }
                if (!count || rest != "} ") stop(1, "this is not an object of names and numbers")
            }
            for (i = 1; i <= count; i++) {
                key = keys[i]
                shown = shown (i > 1 ? ", " : "") key " " rewards[key]
                if ("reward" in rewards && key != "reward") continue
                if (rewards[key] > 1) {
                    print "a reward of " rewards[key] > score_file
                    stop(0, key " is " rewards[key] ", but a score is at most 1")
                }
                if (rewards[key] > 0) sum += rewards[key]
                counted++
            }
            if (sum == 0) stop(1, shown)
            printf "%.17g\n", sum / counted > score_file
            stop(0, shown)
        }' "/logs/verifier/$name"
done
echo "the tests wrote no reward file ($*) in /logs/verifier"
exit 1
