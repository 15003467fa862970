version: 1
source: recorded
model: smollm2
date: 2026-12-25
fingerprint:
  prompt: fadd0a58f075
  instructions: 01ba4719c80b
  tools: 0f737295aad8
turns:
- calls:
  - tool: Edit
    input:
      file_path: greeting.txt
      old_string: Goodbye
      new_string: Hello
      replace_all: false
    outcome: ok
- calls:
  - tool: Edit
    input:
      file_path: greeting.txt
      old_string: Goodbye
      new_string: Hello
      replace_all: true
    outcome: error
stop: max_turns
