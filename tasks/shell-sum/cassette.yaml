version: 1
source: scripted
turns:
  - text: I'll read the script first.
    calls:
      - tool: Read
        input: {file_path: sum.sh}
        outcome: ok
  - text: It subtracts where it should add.
    calls:
      - tool: Edit
        input: {file_path: sum.sh, old_string: $1 - $2, new_string: $1 + $2}
        outcome: ok
  - calls:
      - tool: Bash
        input: {command: sh test.sh}
        outcome: ok
  - text: sum.sh now adds its arguments, and the test passes.
