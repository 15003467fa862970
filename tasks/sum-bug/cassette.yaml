version: 1
source: scripted
turns:
  - text: I'll start with the failing test.
    calls:
      - tool: Read
        input: {file_path: test.js}
        outcome: ok
  - calls:
      - tool: Read
        input: {file_path: sum.js}
        outcome: ok
  - text: sum subtracts its arguments.
    calls:
      - tool: Edit
        input: {file_path: sum.js, old_string: return a - b;, new_string: return a + b;}
        outcome: ok
  - calls:
      - tool: Bash
        input: {command: node test.js}
        outcome: ok
  - text: sum returned a - b. It now returns a + b, and the test passes.
