# A nano task. The agent gets this folder, less task.yaml, hidden/, solution/ and cassette.yaml.
# After each edit, `nano check` on this folder proves the task sound, with no model.

# What the agent is asked. State all that the oracle will test.
prompt: >
  `sh greet.sh Ada` should print "Hello, Ada!", and `sh greet.sh` with no name
  should print "Hello, world!". Fix greet.sh.

# The command that decides: exit 0 is a PASS. test.sh comes from hidden/, which is
# laid over the workspace after the agent has stopped.
oracle: sh test.sh

# Every change outside these paths is undone before the oracle runs.
writable: [greet.sh]

# More that you may want; `nano schema task` lists every key.
# tags: [easy]
# workspace: ../../my-app     # start from another folder, or from {git: ../.., rev: v1.2}
# requires: [node]            # programs that must be on PATH
# setup: npm ci               # runs first, with the network on
# test: npm test              # offered to the agent as the RunTests tool
# limits: {turns: 20, time: 5m, cost: 0.50}
