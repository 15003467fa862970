# mini-swe-agent with short prompts, since its own would take minutes to read on one CPU.
version: 1
name: mini-swe-agent
version_command: mini --help
command: >-
  mini --yolo --exit-immediately --cost-limit 0 --model "openai/$NANO_MODEL" --task "$NANO_PROMPT"
  --config mini.yaml --config "$HOME/short.yaml" --output "$HOME/trajectory.json"
env:
  LITELLM_LOCAL_MODEL_COST_MAP: "True"
  MSWEA_CONFIGURED: "true"
  MSWEA_COST_TRACKING: ignore_errors
files:
  short.yaml: |
    agent: {system_template: You are a helpful assistant., instance_template: "{{task}}"}
