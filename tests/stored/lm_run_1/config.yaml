algo:
  divide_by_std: false
  explore_weight: 0.3
  gamma: 0.95
  milestone_reward: 10.0
  name: beacon
  outcome_baseline: episodes
  outcome_weight: 1.0
  segment_baseline: pooled
  shortcut_weight: 1.0
  smoothing: 0.8
  stale_cost: 0.3
  weight: 1.0
device: auto
env:
  batched: true
  eval_kwargs: {}
  horizon: short
  id: beacon/ToolChain-v0
  kwargs: {}
  max_parallel: null
  step_limit: 1000
eval:
  curve_episodes: 64
  episodes: 2
  every: 10
format: 1
lm:
  dialogue:
    invalid_penalty: 0.1
    listed_actions: 100
    max_turns: null
    template: '{observation}'
  episodes_per_pass: null
  kl: 0.0
  lora:
    alpha: 32
    modules: null
    rank: 0
  model: null
  reply_tokens: 8
  tiny:
    layers: 1
    width: 16
  trl:
    activation_checkpointing: false
policy: {}
resume: false
reward: outcome
run_dir: run
seed: 0
segmentation:
  cuts: 5
  every: 5
  name: structural
  rate: 0.0
train:
  checkpoint_every: 10
  clip: 0.2
  entropy_bonus: 0.0
  epochs: 1
  group_size: 2
  groups: 1
  iterations: 1
  lr: 0.0004
  max_grad_norm: 1.0
  minibatches: 1
  threads: 1
  tuned_entropy_bonus: {}
  tuned_lr: {}
wandb:
  entity: null
  mode: disabled
  project: beacon-rl
warm_start:
  competence: 0.1
  episodes: 8
  lr: 0.02
  max_updates: 2000
  noise: 0.3
