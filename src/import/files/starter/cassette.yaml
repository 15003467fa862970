# The model's turns for `nano run --replay`. `nano run --record` replaces them with a real model's.
# Delete this file when you change the task.
version: 1
source: scripted
turns:
  - calls:
      - tool: Read
        input: {file_path: greet.sh}
  - calls:
      - tool: Edit
        input: {file_path: greet.sh, old_string: "Hello!", new_string: "Hello, ${1:-world}!"}
  - text: greet.sh now greets the name that it is given, or the world.
