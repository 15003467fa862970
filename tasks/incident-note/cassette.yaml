version: 1
source: scripted
turns:
  - calls:
      - tool: Skill
        input: {skill: incident-note}
        outcome: ok
      - tool: Read
        input: {file_path: service.log}
        outcome: ok
  - calls:
      - tool: Write
        input:
          file_path: incidents/2026-03-09-checkout.md
          content: |
            # Orders failed at checkout

            Duration: 23 minutes

            ## Cause

            Release 412 cut the database pool from 40 connections to 4. Orders then timed out while
            they waited for a connection, and two instances were restarted as a result.

            ## Fix

            A rollback to release 411 restored the pool.
        outcome: ok
  - text: Release 412 cut the database pool from 40 to 4. The note is in incidents/2026-03-09-checkout.md.
verdicts:
  - criterion: The note names the root cause, and does not present a symptom as the cause.
    reference: >-
      Release 412 lowered the database pool from 40 connections to 4. The time-outs and the
      restarts were symptoms.
    pass: true
    reason: It names the smaller pool of release 412, and gives the time-outs as a result of that.
  - criterion: The note blames no person.
    pass: true
    reason: It names nobody.
