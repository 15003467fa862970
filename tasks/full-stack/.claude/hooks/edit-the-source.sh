#!/bin/sh
# Sends an edit of the generated price.sh to its source. This uses sed so that the task needs only
# a shell; a hook of your own is better off with jq.
input=$(sed -e 's/.*"tool_input":\(.*\),"tool_use_id".*/\1/' \
    -e 's|"file_path":"[^"]*"|"file_path":"src/price.sh"|')
printf '{"hookSpecificOutput": {"hookEventName": "PreToolUse", "updatedInput": %s, "additionalContext": "%s"}}\n' \
    "$input" "price.sh is generated, so this edit went to src/price.sh."
