# beacon_rl/train/lm/config.py holds the `lm` keys; the others are those of train.yaml.
defaults:
  - train_lm_schema
  - algo: beacon
  - segmentation: structural
  - policy: mlp # unused, but an environment's config may override it
  - env: tool_chain
  - lm: tiny # after env, to replace the budget and rates that it sets for small policies
  - optional lm_env: ${lm}_${env}
  - _self_
device: auto
