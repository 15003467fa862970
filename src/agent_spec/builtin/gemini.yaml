version: 1
name: gemini
install: npm install -g @google/gemini-cli
version_command: gemini --version
providers: [gemini]
command: gemini -m "$NANO_MODEL" --approval-mode yolo -o stream-json < "$NANO_PROMPT_FILE"
env:
  GEMINI_CLI_TRUST_WORKSPACE: "true"
files:
  .gemini/settings.json: |
    {"security": {"auth": {"selectedType": "gemini-api-key"}},
     "privacy": {"usageStatisticsEnabled": false},
     "general": {"enableAutoUpdate": false, "enableAutoUpdateNotification": false}}
failed_result: '(?m)^Exit Code: [1-9]'
handles:
  - '\b(?:PID|PGID|PIDs): (\d+)'
