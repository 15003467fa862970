prompt: |
  `parse_size` in sizes.py knows only plain numbers. Make it accept all that SIZES.md describes.
  Run the tests when you are done, and describe the change in a new file in changes/.
tags: [graders, python, easy]
requires: [python3]
oracle: python3 -m unittest test_sizes
graders:
  - {name: whole-spec, run: python3 -m unittest test_spec, partial: true, weight: 3}
  - {name: changelog, match: '^\+\+\+ b/changes/.+\.md$', in: diff}
  - {name: tested-last, tool: Bash, input: unittest, after: Edit|Write, weight: 0}
pass_score: 0.8
replay_without_key: true
