version: 1
name: opencode
install: npm install -g opencode-ai
version_command: opencode --version
providers: [anthropic, openai]
# With a title, OpenCode does not ask a model for one.
command: opencode run --format json --title nano -m "$NANO_PROVIDER/$NANO_MODEL" < "$NANO_PROMPT_FILE"
env:
  OPENCODE_DISABLE_MODELS_FETCH: "1"
  OPENCODE_DISABLE_AUTOUPDATE: "1"
  OPENCODE_DISABLE_LSP_DOWNLOAD: "1"
  OPENCODE_DISABLE_DEFAULT_PLUGINS: "1"
  OPENCODE_CONFIG_CONTENT: |
    {"permission": "allow", "share": "disabled", "snapshot": false,
     "provider": {"${NANO_PROVIDER}": {
       "options": {"baseURL": "${NANO_API_URL}/v1"}, "models": {"${NANO_MODEL}": {}}}}}
handles:
  - '\b(ses_\w+)'
  - '(/\S+/tool-output/\w+)'
