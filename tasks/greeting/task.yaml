# Small enough for a 1.7B model on a CPU: the edit is named, and Edit is the only tool.
# The cassette is such a model's, recorded by `ci/live-model --record`.
prompt: In the file greeting.txt, replace "Goodbye" with "Hello".
tags: [shell, easy]
permissions:
  mode: acceptEdits
  deny: [Bash, Read, Write, LS, Glob, Grep, TodoWrite, Task]
writable: [greeting.txt]
oracle: grep -qx 'Hello, world' greeting.txt
limits: {turns: 2} # that model does not know when to stop
replay_without_key: true
