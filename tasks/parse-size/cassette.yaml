version: 1
source: scripted
turns:
  - calls:
      - tool: Read
        input: {file_path: SIZES.md}
        outcome: ok
      - tool: Read
        input: {file_path: sizes.py}
        outcome: ok
  # This answer lets a negative number through, so it earns four fifths of `whole-spec`.
  - calls:
      - tool: Write
        input:
          file_path: sizes.py
          content: |
            UNITS = {"gib": 2**30, "mib": 2**20, "kib": 2**10, "gb": 10**9, "mb": 10**6, "kb": 1000, "b": 1}


            def parse_size(text: str) -> int:
                text = text.strip().lower()
                for unit, factor in UNITS.items():
                    if text.endswith(unit):
                        return int(float(text.removesuffix(unit)) * factor)
                return int(float(text))
        outcome: ok
      - tool: Write
        input: {file_path: changes/units.md, content: "`parse_size` accepts units.\n"}
        outcome: ok
  - calls:
      - tool: Bash
        input: {command: python3 -m unittest test_sizes}
        outcome: ok
  - text: "`parse_size` now accepts units and fractions, and the tests pass."
