"""`python scripts/train.py` is `beacon-rl train`: an ordinary Hydra app."""

import sys

from beacon_rl.cli import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
