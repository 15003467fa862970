# Copy to .github/workflows/agent.yml. Outside nano's own repository, write each
# `uses: ./ci/github` as OWNER/REPOSITORY/ci/github@COMMIT.
name: agent

on:
  pull_request:
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  # Free, and needs no secret, so it also runs for forks.
  replay:
    if: github.event_name == 'pull_request'
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: ./ci/github
        with:
          args: tasks --replay

  live:
    if: github.event_name != 'pull_request'
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3, 4]
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: ./ci/github
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
        with:
          # The pass rate is judged once, over all shards. The budget is each shard's own.
          args: >-
            tasks --repeat 3 --budget 5 --min-pass-rate 0
            --shard ${{ matrix.shard }}/${{ strategy.job-total }}
          artifact: shard-${{ matrix.shard }}

  verdict:
    needs: live
    if: ${{ !cancelled() && github.event_name != 'pull_request' }}
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v8
        with:
          pattern: shard-*
          path: shards
      - uses: ./ci/github
        with:
          command: report
          args: shards/shard-1 shards/shard-2 shards/shard-3 shards/shard-4 --min-pass-rate 0.8
