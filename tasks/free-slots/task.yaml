prompt: |
  Users report that the meeting finder offers times at which somebody is busy, and misses times
  that are free. Make `free_slots` in slots.py do all that its docstring says. The tests in
  test_slots.py cover only part of it.
tags: [python, medium]
requires: [python3]
test: python3 -m unittest test_slots
writable: [slots.py]
oracle:
  run: python3 -m unittest test_slots test_slots_more
  output: ^OK$ # not "OK (skipped=9)", and not the silence of an early exit
replay_without_key: true
