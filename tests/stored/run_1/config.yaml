algo:
  divide_by_std: false
  explore_weight: 0.3
  gamma: 0.95
  milestone_reward: 10.0
  name: ppo
  outcome_baseline: episodes
  outcome_weight: 1.0
  segment_baseline: pooled
  shortcut_weight: 1.0
  smoothing: 0.8
  stale_cost: 0.3
  weight: 1.0
device: cpu
env:
  batched: true
  eval_kwargs: {}
  horizon: null
  id: CartPole-v1
  kwargs: {}
  max_parallel: null
  step_limit: 1000
eval:
  curve_episodes: 128
  episodes: 4
  every: 10
format: 1
policy:
  _target_: beacon_rl.train.networks.Mlp
  depth: 2
  width: 4
resume: false
reward: outcome
run_dir: a/cart
seed: 0
segmentation:
  cuts: 5
  every: 5
  name: structural
  rate: 0.0
train:
  checkpoint_every: 25
  clip: 0.2
  entropy_bonus: 0.0
  epochs: 1
  group_size: 8
  groups: 2
  iterations: 2
  lr: 0.003
  max_grad_norm: 1.0
  minibatches: 4
  threads: 1
  tuned_entropy_bonus: {}
  tuned_lr: {}
wandb:
  entity: null
  mode: disabled
  project: beacon-rl
warm_start:
  competence: 0.0
  episodes: 64
  lr: 0.003
  max_updates: 2000
  noise: 0.3
