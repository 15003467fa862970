# Uses a hook that rewrites a call, a hook that blocks one, a deny rule, a skill, an MCP tool and a
# subagent. Take any one of them away, and the cassette's turns no longer pass.
prompt: >-
  `sh test.sh` fails: price.sh gets gross prices wrong, and rates.txt is out of date. Fix both.
tags: [shell, claude-code]
permissions:
  mode: acceptEdits
oracle: sh test.sh
replay_without_key: true
