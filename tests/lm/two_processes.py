"""What each process of test_distributed.py runs."""

import json
import os
import sys
from pathlib import Path

import torch
from lm_support import Watched, arguments
from tool_support import VERIFIERS, scripted

from beacon_rl.cli import main

model, folder, *overrides = sys.argv[1:]
rank = int(os.environ["RANK"])
# They meet through a file, since torch's TCP store would listen on every interface.
torch.distributed.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=2)

trainer = Watched(model, arguments(f"{folder}/watched", per_device_train_batch_size=2))
trainer.train()
record = {"sampled": list(trainer.sampled), "pulls": trainer.pulls}
record["weights"] = sum(each.double().abs().sum().item() for each in trainer.model.parameters())
sizes = {"num_generations": 2, "per_device_train_batch_size": 1, "per_device_eval_batch_size": 1}
with_tools = scripted(f"{folder}/tools", config=sizes, milestones=VERIFIERS)
with_tools.train()
record["tools"] = {"spans": with_tools.spans, "pulls": with_tools.pulls}
record["status"] = main(["train-lm", *overrides])
Path(folder, f"{rank}.json").write_text(json.dumps(record))
torch.distributed.destroy_process_group()
