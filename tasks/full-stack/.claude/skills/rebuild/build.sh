#!/bin/sh
{
    cat src/price.sh
    echo "# Generated from src/price.sh."
} >price.sh
echo "Wrote price.sh."
