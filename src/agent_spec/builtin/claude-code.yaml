version: 1
name: claude-code
install: npm install -g @anthropic-ai/claude-code
version_command: claude --version
providers: [anthropic]
# nano decides each call through the hooks, so Claude Code itself asks about none.
command: >-
  claude -p --model "$NANO_MODEL" --permission-mode bypassPermissions
  --output-format stream-json --verbose --include-hook-events --no-session-persistence
  --settings "$CLAUDE_SETTINGS"
  ${NANO_SYSTEM:+--append-system-prompt "$NANO_SYSTEM"} ${NANO_EFFORT:+--effort "$NANO_EFFORT"}
  < "$NANO_PROMPT_FILE"
env:
  IS_SANDBOX: "1" # Without it, Claude Code refuses to run as root.
  DISABLE_AUTOUPDATER: "1"
  CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1"
  MCP_CONNECTION_NONBLOCKING: "false"
  # These override the workspace's settings, and are in no file that the agent could change.
  CLAUDE_SETTINGS: |
    {"disableAllHooks": false, "enableAllProjectMcpServers": true,
    "env": {"ANTHROPIC_BASE_URL": "${NANO_API_URL}", "CLAUDE_CODE_USE_BEDROCK": "0",
      "CLAUDE_CODE_USE_VERTEX": "0", "CLAUDE_CODE_USE_FOUNDRY": "0"},
    "hooks": {
    "PreToolUse": [{"hooks": [{"type": "http", "url": "${NANO_API_URL}/nano/hook", "timeout": 3600,
      "headers": {"x-api-key": "$NANO_API_KEY"}, "allowedEnvVars": ["NANO_API_KEY"]}]}],
    "PostToolUse": [{"hooks": [{"type": "http", "url": "${NANO_API_URL}/nano/hook", "timeout": 3600,
      "headers": {"x-api-key": "$NANO_API_KEY"}, "allowedEnvVars": ["NANO_API_KEY"]}]}],
    "PostToolUseFailure": [{"hooks": [{"type": "http", "url": "${NANO_API_URL}/nano/hook", "timeout": 3600,
      "headers": {"x-api-key": "$NANO_API_KEY"}, "allowedEnvVars": ["NANO_API_KEY"]}]}],
    "Stop": [{"hooks": [{"type": "http", "url": "${NANO_API_URL}/nano/hook", "timeout": 3600,
      "headers": {"x-api-key": "$NANO_API_KEY"}, "allowedEnvVars": ["NANO_API_KEY"]}]}],
    "SubagentStart": [{"hooks": [{"type": "http", "url": "${NANO_API_URL}/nano/hook", "timeout": 3600,
      "headers": {"x-api-key": "$NANO_API_KEY"}, "allowedEnvVars": ["NANO_API_KEY"]}]}],
    "SubagentStop": [{"hooks": [{"type": "http", "url": "${NANO_API_URL}/nano/hook", "timeout": 3600,
      "headers": {"x-api-key": "$NANO_API_KEY"}, "allowedEnvVars": ["NANO_API_KEY"]}]}],
    "PreCompact": [{"hooks": [{"type": "http", "url": "${NANO_API_URL}/nano/hook", "timeout": 3600,
      "headers": {"x-api-key": "$NANO_API_KEY"}, "allowedEnvVars": ["NANO_API_KEY"]}]}]}}
hooks: claude-code
thread_header: x-claude-code-agent-id
summary_request: Your task is to create a detailed summary of
handles:
  - 'agentId: (\w+)'
  - '\bID: (\w{6,})'
  - '(/\S+/(?:tasks|tool-results)/[\w-]+\.\w+)'
