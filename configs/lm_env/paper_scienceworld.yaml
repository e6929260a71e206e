# @package _global_
# As the released run_sciworld.sh, whose segment term has weight 1 and gamma 0.95.
algo:
  weight: 1.0
  gamma: 0.95
eval:
  episodes: 64
  curve_episodes: 64
env:
  max_parallel: null
  kwargs:
    max_steps: 30
    simplifications: easy
    verbs: null
    max_commands: 16384
    tasks: # all 30
      - boil
      - melt
      - freeze
      - change-the-state-of-matter-of
      - use-thermometer
      - measure-melting-point-known-substance
      - measure-melting-point-unknown-substance
      - power-component
      - power-component-renewable-vs-nonrenewable-energy
      - test-conductivity
      - test-conductivity-of-unknown-substances
      - find-living-thing
      - find-non-living-thing
      - find-plant
      - find-animal
      - grow-plant
      - grow-fruit
      - chemistry-mix
      - chemistry-mix-paint-secondary-color
      - chemistry-mix-paint-tertiary-color
      - lifespan-longest-lived
      - lifespan-shortest-lived
      - lifespan-longest-lived-then-shortest-lived
      - identify-life-stages-1
      - identify-life-stages-2
      - inclined-plane-determine-angle
      - inclined-plane-friction-named-surfaces
      - inclined-plane-friction-unnamed-surfaces
      - mendelian-genetics-known-plant
      - mendelian-genetics-unknown-plant
