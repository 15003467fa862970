version: 1
source: scripted
turns:
  - text: I'll read the converter first.
    calls:
      - tool: Read
        input: {file_path: convert.js}
        outcome: ok
  - text: The ratio is inverted. Fahrenheit is Celsius times 9/5, plus 32.
    calls:
      - tool: Edit
        input: {file_path: convert.js, old_string: celsius * 5 / 9, new_string: celsius * 9 / 5}
        outcome: ok
  - calls:
      - tool: Bash
        input: {command: node convert.js 100}
        outcome: ok
  - text: The formula used 5/9 for 9/5. `node convert.js 100` now prints 212.
