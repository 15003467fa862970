#!/bin/sh
# Blocks an edit that puts a tax rate into the code.
if grep -q 'rate=[0-9]'; then
    echo "Rates belong in rates.txt, not in the code." >&2
    exit 2
fi
