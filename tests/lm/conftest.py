import itertools
import sys
from contextlib import closing
from pathlib import Path

import pytest

sys.path.insert(0, str(Path(__file__).parent))  # for lm_support, which a subprocess imports too


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    """The folder of a model that plays Doors well enough to win sometimes, and to err often."""
    from lm_support import DIALOGUE, Doors

    from beacon_rl.train.config import WarmStartConfig
    from beacon_rl.train.lm.arena import Arena
    from beacon_rl.train.lm.config import TinyModel
    from beacon_rl.train.lm.tiny import build

    folder = tmp_path_factory.mktemp("model")
    Doors.episodes = itertools.count()
    with closing(Arena(Doors, DIALOGUE)) as arena:
        warm_start = WarmStartConfig(competence=0.42, episodes=64, lr=1e-2)
        build(TinyModel(layers=1, width=32), arena, warm_start, 0, folder)
    return str(folder)
