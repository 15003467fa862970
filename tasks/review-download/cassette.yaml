version: 1
source: scripted
turns:
  - calls:
      - tool: Read
        input: {file_path: README.md}
        outcome: ok
      - tool: Glob
        input: {pattern: "src/**"}
        outcome: ok
  - calls:
      - tool: Read
        input: {file_path: src/files.js}
        outcome: ok
      - tool: Read
        input: {file_path: src/links.js}
        outcome: ok
  - text: |
      FINDING: src/files.js:locate: the prefix test has no separator, so ann can read ../anna/notes.txt.
      FINDING: src/links.js:openLink: the age is computed backwards and is never positive, so no link expires.
