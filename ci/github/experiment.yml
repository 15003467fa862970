# Copy to .github/workflows/agent-experiment.yml. Outside nano's own repository, write
# `uses: ./ci/github` as OWNER/REPOSITORY/ci/github@COMMIT.
name: agent experiment

on:
  pull_request:
    # Add the documents and scripts that your configuration imports or runs.
    paths:
      - "**/CLAUDE.md"
      - "**/AGENTS.md"
      - "**/NANO.md"
      - "**/GEMINI.md"
      - "**/.claude/**"
      - "**/.codex/**"
      - "**/.agents/**"
      - "**/.mcp.json"

# A new push ends the experiment on the one before, which would only cost money.
concurrency:
  group: agent-experiment-${{ github.event.pull_request.number }}
  cancel-in-progress: true

permissions:
  contents: read
  pull-requests: write

jobs:
  against:
    # A fork's pull request gets no secret.
    if: github.event.pull_request.head.repo.full_name == github.repository
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
        with:
          # Tasks start from old commits.
          fetch-depth: 0
          persist-credentials: false
      - uses: ./ci/github
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
        with:
          # The checkout is the merge of the pull request, and its first parent is the base branch.
          args: bench --against HEAD^1 --repeat 10 --stop-early --budget 50 --max-cost-increase 20%
      - if: ${{ !cancelled() && hashFiles('nano-results/summary.md') != '' }}
        env:
          GH_TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.pull_request.number }}
        run: gh pr comment "$NUMBER" --body-file nano-results/summary.md --edit-last --create-if-none
