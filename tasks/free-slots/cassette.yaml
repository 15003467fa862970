version: 1
source: scripted
turns:
  - calls:
      - tool: Read
        input: {file_path: slots.py}
        outcome: ok
      - tool: Read
        input: {file_path: test_slots.py}
        outcome: ok
  - text: The cursor can move backwards, the day's end is ignored, and nothing is validated.
    calls:
      - tool: Edit
        input:
          file_path: slots.py
          old_string: |2
                busy = sorted(meeting for calendar in calendars for meeting in calendar)
                slots = []
                cursor = day[0]
                for start, end in busy:
                    if start - cursor > length:
                        slots.append((cursor, start))
                    cursor = end
                if day[1] - cursor > length:
                    slots.append((cursor, day[1]))
                return slots
          new_string: |2
                meetings = [meeting for calendar in calendars for meeting in calendar]
                if length <= 0:
                    raise ValueError("length must be positive")
                if any(end < start for start, end in [day, *meetings]):
                    raise ValueError("a span ends before it starts")
                cursor, closing = day
                busy = sorted((start, end) for start, end in meetings if start < min(end, closing))
                slots = []
                for start, end in [*busy, (closing, closing)]:
                    if start - cursor >= length:
                        slots.append((cursor, start))
                    cursor = max(cursor, end)
                return slots
        outcome: ok
      - tool: RunTests
        input: {}
        outcome: ok
  - text: free_slots now handles nested, empty and outside meetings, exact fits and bad arguments.
