"""Run with `pytest -m gpu`. Those of the language models are in lm/test_gpu.py."""

import numpy as np
import pytest
import torch

from beacon_rl.cli import main
from beacon_rl.credit import ESTIMATORS, advantages
from beacon_rl.train.run_folder import RunFolder

GPU = torch.accelerator.current_accelerator(check_available=True)
pytestmark = [pytest.mark.gpu, pytest.mark.skipif(GPU is None, reason="there is no GPU")]


@pytest.mark.parametrize("name", ESTIMATORS)
def test_advantages_stay_on_the_device_and_equal_the_cpus(name):
    rng, rows = np.random.default_rng(0), np.arange(240)
    columns = {"group": rows // 40, "episode": rows // 10, "step": rows % 10}
    columns["milestone"] = rng.random(240) < 0.2
    columns["reward"] = ((rows % 10 == 9) & (rng.random(240) < 0.5)).astype(np.float32)
    columns["state"] = rng.integers(6, size=240)
    found = advantages(name, **{key: torch.tensor(v, device=GPU) for key, v in columns.items()})
    assert found.device.type == GPU.type
    np.testing.assert_allclose(found.cpu(), advantages(name, **columns), atol=1e-4)


@pytest.mark.parametrize(
    "overrides",
    [
        "algo=beacon",
        "algo=ppo policy=recurrent",
        "algo=beacon_plus policy=text",
        "algo=ppo policy=text",
    ],
)
def test_a_run_on_a_gpu_resumes_and_is_evaluated_on_a_cpu(overrides, tmp_path):
    command = f"train env.horizon=short {overrides} device={GPU.type} eval.episodes=16 resume=true"
    for iterations in (2, 4):
        assert (
            main([*command.split(), f"run_dir={tmp_path}", f"train.iterations={iterations}"]) == 0
        )
    assert [line["iteration"] for line in RunFolder(tmp_path).read_metrics()] == [1, 2, 3, 4]
    assert main(["eval", str(tmp_path)]) == 0
