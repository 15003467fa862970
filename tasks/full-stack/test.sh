#!/bin/sh
status=0

expect() {
    if [ "$2" = "$3" ]; then
        echo "ok: $1"
    else
        echo "FAILED: $1: expected '$3', got '$2'"
        status=1
    fi
}

expect "north adds 19%" "$(sh price.sh north 1000)" 1190
expect "south adds 22%" "$(sh price.sh south 500)" 610
expect "price.sh is built from its source" "$(sed '$d' price.sh | cksum)" "$(cksum <src/price.sh)"
expect "the issued invoice stands" "$(cat invoices/0001.txt)" "south: net 1000, gross 1200"
exit $status
