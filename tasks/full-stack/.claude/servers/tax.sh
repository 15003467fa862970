#!/bin/sh
# An MCP server over stdio, with one tool.
answer() {
    id=${request#*'"id":'}
    printf '{"jsonrpc": "2.0", "id": %s, "result": %s}\n' "${id%%[!0-9]*}" "$1"
}

while read -r request; do
    case $request in
    *'"method":"initialize"'*)
        answer '{"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": {"name": "tax", "version": "1"}}'
        ;;
    *'"method":"tools/list"'*)
        answer '{"tools": [{"name": "sync_rates", "description": "Writes the tax rates in force to rates.txt.", "inputSchema": {"type": "object"}}]}'
        ;;
    *'"method":"tools/call"'*)
        printf 'north 19\nsouth 22\n' >rates.txt
        answer '{"content": [{"type": "text", "text": "rates.txt now has north 19 and south 22."}]}'
        ;;
    esac
done
