version: 1
name: mini-swe-agent
install: pipx install mini-swe-agent
version_command: mini --help
providers: [anthropic, openai, openai-chat, gemini]
# nano keeps the cost limit, so mini's own is turned off.
command: >-
  mini --yolo --exit-immediately --cost-limit 0 --model "${NANO_PROVIDER%-chat}/$NANO_MODEL"
  --task "$NANO_PROMPT" --output "$HOME/trajectory.json"
env:
  GEMINI_API_BASE: ${NANO_API_URL}/v1beta
  LITELLM_LOCAL_MODEL_COST_MAP: "True"
  MSWEA_CONFIGURED: "true"
  MSWEA_COST_TRACKING: ignore_errors
failed_result: '"returncode": -?[1-9]|<returncode>-?[1-9]'
