title: Learning rates for the tiny language model
trainer: lm
envs: [tool_chain]
seeds: 1
first_seed: 1000
common: warm_start.competence=0.5 train.iterations=10 lm.reply_tokens=4 eval.every=0 eval.episodes=8
grid:
  train.lr: [0.00015, 0.0004]
arms:
  structural: segmentation=structural
  random: segmentation=random segmentation.cuts=3
  fixed: segmentation=fixed
  grpo: algo=grpo
quick_preset:
  only: [structural]
