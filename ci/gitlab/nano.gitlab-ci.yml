# Include this file, or copy its jobs. They need an image or a runner that has nano and your tasks'
# toolchains; no privileged mode, and no Docker in Docker. Store ANTHROPIC_API_KEY as a masked,
# protected variable. A Docker or Kubernetes runner needs Linux 5.19 or later.

variables:
  # A full path, since a bare `nano` may well be the editor.
  NANO: /usr/local/bin/nano

.nano-reports:
  artifacts:
    when: always
    paths: [nano-results]
    reports:
      junit: nano-results/junit.xml

# Free, and needs no key.
nano-replay:
  extends: .nano-reports
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  script:
    - $NANO run tasks --replay --out nano-results

# Did this change to the agent's configuration help? It runs once you set NANO_BENCH to a folder of
# tasks. It needs the key, which GitLab withholds from most merge requests while it is protected.
nano-experiment:
  extends: .nano-reports
  interruptible: true
  variables:
    # Tasks start from old commits.
    GIT_DEPTH: "0"
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event" && $NANO_BENCH && $ANTHROPIC_API_KEY
      # Add the documents and scripts that your configuration imports or runs.
      changes:
        - "**/{CLAUDE,AGENTS,NANO,GEMINI}.md"
        - "**/{.claude,.codex,.agents}/**/*"
        - "**/.mcp.json"
  script:
    - >-
      $NANO run "$NANO_BENCH" --against "$CI_MERGE_REQUEST_DIFF_BASE_SHA"
      --repeat 10 --stop-early --budget 50 --max-cost-increase 20% --out nano-results

nano-live:
  rules:
    - if: $CI_PIPELINE_SOURCE == "schedule"
  parallel: 4
  script:
    # The pass rate is judged once, over all shards. The budget is each shard's own.
    - $NANO run tasks --repeat 3 --budget 5 --min-pass-rate 0 --shard auto --out "shards/$CI_NODE_INDEX"
  artifacts:
    when: always
    paths: [shards]

nano-verdict:
  extends: .nano-reports
  rules:
    - if: $CI_PIPELINE_SOURCE == "schedule"
      when: always
  needs: [nano-live]
  script:
    - $NANO report shards/* --min-pass-rate 0.8 --out nano-results
