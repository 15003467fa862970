version: 1
source: scripted
turns:
  - calls:
      - tool: TodoWrite
        input:
          todos:
            - {content: Reproduce the charge, activeForm: Reproducing the charge, status: in_progress}
            - {content: Fix the threshold, activeForm: Fixing the threshold, status: pending}
            - {content: Run the tests again, activeForm: Running the tests again, status: pending}
        outcome: ok
      - tool: RunTests
        input: {}
  - text: One of six tests fails, the one at exactly 50.00.
    calls:
      - tool: Grep
        input: {pattern: FREE_SHIPPING, path: src}
        outcome: ok
      - tool: Read
        input: {file_path: src/shipping.js}
        outcome: ok
  - text: The comparison leaves out the threshold itself.
    calls:
      - tool: Edit
        input:
          file_path: src/shipping.js
          old_string: subtotal > FREE_SHIPPING_FROM
          new_string: subtotal >= FREE_SHIPPING_FROM
        outcome: ok
      - tool: RunTests
        input: {}
        outcome: ok
  - calls:
      - tool: TodoWrite
        input:
          todos:
            - {content: Reproduce the charge, activeForm: Reproducing the charge, status: completed}
            - {content: Fix the threshold, activeForm: Fixing the threshold, status: completed}
            - {content: Run the tests again, activeForm: Running the tests again, status: completed}
        outcome: ok
  - text: Free shipping started above 50.00. It now starts at 50.00, and all six tests pass.
