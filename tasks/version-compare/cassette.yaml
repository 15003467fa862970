version: 1
source: scripted
turns:
  - calls:
      - tool: Read
        input: {file_path: newer.sh}
        outcome: ok
      - tool: Read
        input: {file_path: test.sh}
        outcome: ok
  - text: It sorts versions as text. I'll compare them number by number, as the comment says.
    calls:
      - tool: Edit
        input:
          file_path: newer.sh
          old_string: |
            printf '%s\n' "$1" "$2" | LC_ALL=C sort | tail -n 1
          new_string: |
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
        outcome: ok
      - tool: RunTests
        input: {}
        outcome: ok
  - text: newer.sh now compares numbers by value, and puts a candidate before its release.
