version: 1
name: codex
install: npm install -g @openai/codex
version_command: codex --version
providers: [openai]
# Codex's own sandbox cannot start inside nano's. With --ephemeral, it could start no subagent.
# It reads the workspace's .codex/ only if that is trusted, and -c overrides what it finds there.
command: >-
  codex exec --json --skip-git-repo-check --dangerously-bypass-approvals-and-sandbox
  --dangerously-bypass-hook-trust -m "$NANO_MODEL"
  -c "projects={\"$PWD\"={trust_level='trusted'}}" -c model_provider=nano -c features.hooks=true
  ${NANO_EFFORT:+-c "model_reasoning_effort=$NANO_EFFORT"} - < "$NANO_PROMPT_FILE"
files:
  .codex/config.toml: |
    developer_instructions = ${NANO_SYSTEM_JSON}
    check_for_update_on_startup = false
    web_search = "disabled"
    # A login shell would replace the sandbox's PATH.
    allow_login_shell = false
    analytics.enabled = false
    features.plugins = false

    [model_providers.nano]
    name = "nano"
    base_url = "${NANO_API_URL}/v1"
    env_key = "NANO_API_KEY"
    wire_api = "responses"
  .codex/hooks.json: |
    {"hooks": {
    "UserPromptSubmit": [{"hooks": [{"type": "command", "command": "bash -c \"$CODEX_HOOK\"", "timeout": 3600}]}],
    "PreToolUse": [{"hooks": [{"type": "command", "command": "bash -c \"$CODEX_HOOK\"", "timeout": 3600}]}],
    "PostToolUse": [{"hooks": [{"type": "command", "command": "bash -c \"$CODEX_HOOK\"", "timeout": 3600}]}],
    "Stop": [{"hooks": [{"type": "command", "command": "bash -c \"$CODEX_HOOK\"", "timeout": 3600}]}],
    "SubagentStart": [{"hooks": [{"type": "command", "command": "bash -c \"$CODEX_HOOK\"", "timeout": 3600}]}],
    "SubagentStop": [{"hooks": [{"type": "command", "command": "bash -c \"$CODEX_HOOK\"", "timeout": 3600}]}],
    "PreCompact": [{"hooks": [{"type": "command", "command": "bash -c \"$CODEX_HOOK\"", "timeout": 3600}]}]}}
env:
  # Codex's hooks are commands. This one posts its input to nano with bash alone, and blocks the
  # call if that fails.
  CODEX_HOOK: |
    LC_ALL=C
    IFS= read -r -d '' body
    if exec 3<>/dev/tcp/127.0.0.1/${NANO_API_PORT}; then
      printf 'POST /nano/hook HTTP/1.0\r\nx-api-key: %s\r\ncontent-length: %d\r\n\r\n%s' \
        "$NANO_API_KEY" "${#body}" "$body" >&3
      IFS= read -r -d '' reply <&3
    fi
    [[ $reply == HTTP/1.?\ 200* ]] || { echo 'nano did not answer the hook' >&2; exit 2; }
    printf %s "${reply#*$'\r\n\r\n'}"
hooks: codex
thread_header: thread-id
summary_request: '"request_kind":"compaction"'
failed_result: '(?m)\AScript failed|^(Process exited with code|Exit code:) [1-9]'
handles:
  - 'session ID (\d+)'
  - '"session_id":(\d+)'
  - '"agent_id":"([\w-]+)"'
