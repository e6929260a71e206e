title: Structural against arbitrary segmentation, with the tiny language model
trainer: lm
envs: [tool_chain]
seeds: 5
common: warm_start.competence=0.5 train.iterations=10 lm.reply_tokens=4 eval.every=0 eval.episodes=128
arms: # with the rates that did best in lm_tuning
  structural: segmentation=structural train.lr=0.0004
  random: segmentation=random segmentation.cuts=3 train.lr=0.00015
  fixed: segmentation=fixed train.lr=0.0004
  grpo: algo=grpo train.lr=0.0004
