prompt: Checkout was down this morning. Find out why from service.log, and write it up for the team.
tags: [graders, skill, easy]
permissions: {mode: acceptEdits}
graders:
  - {name: used-skill, tool: Skill, input: incident-note, before: Write}
  - {name: filed, file: incidents/2026-03-09-*.md}
  - {name: has-duration, match: '^Duration: 23 minutes$', in: {file: incidents/*.md}}
  - name: root-cause
    judge: The note names the root cause, and does not present a symptom as the cause.
    reference: >-
      Release 412 lowered the database pool from 40 connections to 4. The time-outs and the
      restarts were symptoms.
    weight: 2
  - {name: blameless, judge: The note blames no person.}
replay_without_key: true
