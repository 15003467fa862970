#!/bin/sh
# Usage: price.sh REGION NET_CENTS. Prints the gross price in cents.
rate=$(sed -n "s/^$1 //p" rates.txt)
echo $(($2 + $2 * rate / 100))
