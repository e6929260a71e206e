"""The loop of `train-lm`: play groups of episodes, give credit, and take PPO's clipped step."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from accelerate.utils import gather_object

from beacon_envs.protocols import FIRST_EVALUATION_SEED
from beacon_envs.success import UNKNOWN
from beacon_rl.credit import Credit
from beacon_rl.credit.episodes import steps_of
from beacon_rl.credit.steps import Flags, Floats
from beacon_rl.errors import InputError
from beacon_rl.progress import Episode
from beacon_rl.train.lm.config import LmConfig
from beacon_rl.train.lm.game import Game, MakeEnv, TextView, has_verdicts, means, open_views, play
from beacon_rl.train.lm.packing import Row
from beacon_rl.train.lm.policy import LmPolicy, processes
from beacon_rl.train.lm.replies import Sampler
from beacon_rl.train.lm.run_folder import Checkpoints, seal
from beacon_rl.train.lm.writer import RowWriter
from beacon_rl.train.metrics import ZERO, credit_metrics, step_outcomes
from beacon_rl.train.run_folder import load_tensors
from beacon_rl.train.side_by_side import leading_rule
from beacon_rl.train.stalls import StallCutter

_EVALUATED_AT_ONCE = 64
_BATCHES_WITHOUT_A_VALID_REPLY = 3
_LARGEST_KL = 10.0  # of one token, as in the released BEACON

Example = tuple[Row, list[float]]  # a row, and the advantage of each of its choices


def evaluation_games(
    policy: LmPolicy,
    config: LmConfig,
    make_env: MakeEnv,
    tasks: Sequence[int],
    greedy: bool = False,
) -> Iterator[Game]:
    """Play each task once, and give each game as it ends. The same model plays the same games."""
    lm, at_once = config.lm, config.env.max_parallel or _EVALUATED_AT_ONCE
    writer = RowWriter(policy, lm)
    temperature = 0.0 if greedy else lm.eval_temperature or lm.temperature
    sampler = Sampler(policy, writer, temperature, [FIRST_EVALUATION_SEED, *tasks[:1]])
    with open_views(make_env, min(len(tasks), at_once)) as views:
        for game in play(views, tasks, lm.dialogue, sampler):
            del writer.rows[game.number]
            yield game


class LmTrainer(ExitStack):
    """With several processes, each plays and learns from its share of the episodes. All give
    credit to the whole batch, and add up their gradients, so they stay alike. The KL term
    measures from the weights that the policy has when it is given. Leaving a `with` block closes
    the environments.

    Attributes:
        iteration: How many have been made. With the seed, it fixes the next one's random numbers.
        outcomes: Those of the last iteration's episodes, from all processes.
    """

    def __init__(
        self, config: LmConfig, policy: LmPolicy, make_env: MakeEnv, credit: Credit
    ) -> None:
        super().__init__()
        self.config, self.policy, self.credit, self._make_env = config, policy, credit, make_env
        self.iteration = 0
        self.outcomes: list[dict[str, Any]] = []
        self._success_rule = UNKNOWN
        self._unanswered: int | None = 0  # batches so far, until one has a valid reply
        self.cautions: list[str] = []
        weights = policy.weights
        self._reference = {name: p.detach().clone() for name, p in weights.items() if config.lm.kl}
        groups: list[dict[str, Any]] = [
            {"params": [p for p in weights.values() if p.ndim > 1]},
            {"params": [p for p in weights.values() if p.ndim <= 1], "weight_decay": 0.0},
        ]
        self.optimizer = torch.optim.AdamW(groups, weight_decay=config.lm.weight_decay, fused=True)
        self._processes = processes(config)
        self._views: list[TextView] = []

    def step(self) -> dict[str, Any]:
        """One iteration. Returns its line of `metrics.jsonl`."""
        train, lm = self.config.train, self.config.lm
        rng = np.random.default_rng([self.config.seed, self.iteration])
        tasks = rng.choice(FIRST_EVALUATION_SEED, train.groups, replace=False)
        games, rows = self._play(self._share(tasks.repeat(train.group_size).tolist()))

        self.outcomes = self._outcomes(games)
        judged = has_verdicts(self.outcomes)
        episodes = gather_object([replace(g.episode(judged), task=str(g.task)) for g in games])
        progress = gather_object([game.progress for game in games])
        valid = np.concatenate(gather_object([game.valid for game in games]))
        self._check(episodes, valid, games)
        steps = steps_of(episodes, progress, penalty=lm.dialogue.invalid_penalty * ~valid)
        milestones = np.concatenate(gather_object([game.milestones for game in games]))
        steps = replace(steps, milestone=milestones.astype(int), known=None, failed=None)
        advantages = self.credit.assign(steps, rng, episodes)

        by_episode = self._share(np.split(advantages, steps.first_row[1:]))
        figures = step_outcomes(steps) | means(self.outcomes)
        figures |= self._update(rows, by_episode)
        if train.cut_stalls:
            figures["cut"] = np.mean(gather_object([game.ending == "cut" for game in games])).item()
        self.iteration += 1
        line = {"iteration": self.iteration} | {f"train/{k}": v for k, v in figures.items()}
        return line | credit_metrics(steps, advantages) | self.credit.metrics()

    def evaluate(self, make_env: MakeEnv, tasks: Sequence[int]) -> list[dict[str, Any]]:
        """The outcome of each task."""
        games = evaluation_games(self.policy, self.config, make_env, self._share(tasks))
        return self._outcomes(sorted(games, key=lambda game: game.number))

    def save(self, checkpoints: Checkpoints, **more: Any) -> None:
        state = {"arm": self.credit.state_dict(), "cautions": self.cautions, **more}
        state |= {"unanswered": self._unanswered, "success_rule": self._success_rule}
        with checkpoints.writing(self.iteration * self.config.updates) as path:
            self.policy.save(path)
            torch.save(self.optimizer.state_dict(), path / "optimizer.pt")
            seal(path, state | self.policy.base_state(path))

    def restore(self, path: Path) -> dict[str, Any]:
        """Continue from a checkpoint. Returns what was saved with it."""
        state = Checkpoints.state(path)
        if "base" in state and state["base"]["fingerprint"] != self.policy.base_fingerprint:
            raise InputError(f"{path} is an adapter for other weights than {self.policy.base} has")
        self.iteration = Checkpoints.updates(path) // self.config.updates
        self.cautions, self._unanswered = state.get("cautions", []), state.get("unanswered")
        self._success_rule = state.get("success_rule", UNKNOWN)
        if "arm" in state:
            self.credit.load_state_dict(state["arm"])
        stored = load_tensors(path / "optimizer.pt")
        try:
            self.policy.restore(path)
            self.optimizer.load_state_dict(stored)
        except (RuntimeError, OSError, ValueError) as error:
            raise InputError(f"cannot continue from {path}: {error}") from None
        return state

    def _play(self, tasks: Sequence[int]) -> tuple[list[Game], list[list[Row]]]:
        config, lm = self.config, self.config.lm
        if not self._views:
            count = min(len(tasks), config.env.max_parallel or len(tasks))
            self._views = self.enter_context(open_views(self._make_env, count))
            self.callback(self._views.clear)  # to be opened again if training goes on
        dialogue = replace(lm.dialogue, max_turns=lm.train_turns or lm.dialogue.max_turns)
        writer = RowWriter(self.policy, lm)
        seed = [config.seed, self.iteration, self._processes.process_index]
        sampler = Sampler(self.policy, writer, lm.temperature, seed)
        cutter = StallCutter(config.train.cut_patience) if config.train.cut_stalls else None
        played = play(self._views, tasks, dialogue, sampler, cutter, self.credit.sees_flags)
        games = sorted(played, key=lambda game: game.number)
        return games, [writer.rows[game.number] for game in games]

    def _outcomes(self, games: Sequence[Game]) -> list[dict[str, Any]]:
        """Of all processes. Success may be stated only on a win, so its rule is remembered."""
        outcomes = gather_object([game.outcome() for game in games])
        rules = {outcome["success_rule"] or UNKNOWN for outcome in outcomes}
        rule = self._success_rule = leading_rule({self._success_rule, *rules})
        known = {} if rule == UNKNOWN else {"success_rule": rule}
        return [outcome | known for outcome in outcomes]

    def _update(self, rows: list[list[Row]], advantages: Sequence[Floats]) -> dict[str, float]:
        """Each argument has one item an episode. Minibatches follow their order, so that a group
        can share its prompt. Turns with nothing to teach get no loss, and no pass if last."""
        train, lm = self.config.train, self.config.lm
        assert train.lr is not None
        rate = train.lr * (1 - train.lr_decay * self.iteration / train.iterations)
        for group in self.optimizer.param_groups:
            group["lr"] = rate
        choices = sum(gather_object([len(row.choices) for of_game in rows for row in of_game]))
        scale = train.minibatches / max(choices, 1)
        totals, norms = np.zeros(6), []
        least = -1.0 if lm.kl or train.entropy_bonus else ZERO
        for batch in np.array_split(np.arange(len(rows)), train.minibatches) * train.epochs:
            examples: list[Example] = [
                (replace(row, choices=kept), [advantages[episode][c.turn] for c in kept])
                for episode in batch
                for row in rows[episode]
                if (kept := [c for c in row.choices if abs(advantages[episode][c.turn]) > least])
            ]
            examples.sort(key=lambda example: example[0].tokens)  # equal openings come together
            for part in self.policy.passes([row for row, _ in examples]):
                totals += self._learn(examples[part], scale)
            norms.append(self._descend())
        count, loss, *sums = np.sum(gather_object([totals]), axis=0).tolist()
        entropy, clipped, moved, kl = (total / max(count, 1) for total in sums)
        figures = {"loss": loss / len(norms), "grad_norm": sum(norms) / len(norms)}
        figures |= {"learning_rate": rate} | ({"reference_kl": kl} if lm.kl else {})
        return figures | ({"entropy": entropy, "clipped": clipped, "kl": moved} if count else {})

    def _learn(self, examples: list[Example], scale: float) -> Floats:
        """Add one pass's gradient. Returns the count of its choices, its loss, and their totals of
        entropy, clipping, and KL from the policy that played and from the reference."""
        train, lm = self.config.train, self.config.lm
        rows, device = [row for row, _ in examples], self.policy.model.device
        advantage = torch.tensor([float(a) for _, each in examples for a in each], device=device)
        played = torch.tensor([c.logprob for row in rows for c in row.choices], device=device)
        if lm.kl:
            with torch.no_grad(), self._reference_weights():
                reference, _ = self.policy.score(rows, lm.temperature)
        logprob, every = self.policy.score(rows, lm.temperature)
        ratio = (logprob - played).exp()
        clipped = ratio.clamp(1 - train.clip, 1 + train.clip)
        gain = torch.min(ratio * advantage, clipped * advantage)
        every = every if train.entropy_bonus else every.detach()
        entropy = -(every.exp() * every.clamp(min=-1e4)).sum(dim=1)
        kl = torch.zeros_like(gain)
        if lm.kl:
            gap = (reference - logprob).clamp(max=20)
            kl = (gap.exp() - gap - 1).clamp(max=_LARGEST_KL)
        loss = scale * (lm.kl * kl - gain - (train.entropy_bonus or 0) * entropy).sum()
        loss.backward()
        moved = (logprob - played).expm1() - (logprob - played)
        sums = (loss, entropy, clipped * advantage < ratio * advantage, moved, kl)
        return np.array([len(gain), *torch.stack([each.sum() for each in sums]).tolist()])

    def _descend(self) -> float:
        """Without a gradient there is no step, or Adam would go on by its momentum."""
        weights = list(self.policy.weights.values())
        for weight in weights if self._processes.num_processes > 1 else ():
            weight.grad = torch.zeros_like(weight) if weight.grad is None else weight.grad
            torch.distributed.all_reduce(weight.grad)
        norm = float(torch.nn.utils.clip_grad_norm_(weights, self.config.train.max_grad_norm))
        if not np.isfinite(norm):
            raise InputError("the gradient is not finite; lower train.lr")
        if norm:
            self.optimizer.step()
        self.optimizer.zero_grad()
        return norm

    @contextmanager
    def _reference_weights(self) -> Iterator[None]:
        def swap() -> None:
            for name, weight in self.policy.weights.items():
                weight.data, self._reference[name] = self._reference[name], weight.data

        swap()
        try:
            yield
        finally:
            swap()

    def _check(self, episodes: Sequence[Episode], valid: Flags, games: Sequence[Game]) -> None:
        starts = {(episode.task, episode.steps[0].state) for episode in episodes}
        if len(starts) > len(dict(starts)):
            self.cautions = [
                f"{self.config.env.id} ignores its seed: equal seeds gave different start states, "
                "so a group's episodes do not share a task, and the run cannot be repeated"
            ]
        self._unanswered = None if self._unanswered is None or valid.any() else self._unanswered + 1
        if self._unanswered == min(_BATCHES_WITHOUT_A_VALID_REPLY, self.config.train.iterations):
            reply = gather_object([game.replies[0] for game in games[:1]])[0]
            why = "ran out of tokens" if reply.cut_off else "was whole"
            raise InputError(
                f"no reply was valid in {self._unanswered} batch(es) of episodes. The first reply "
                f"{why}: {reply.text[:200]!r}. Set lm.dialogue.listed_only=true, add a warm start "
                "with warm_start.competence, or check the template and lm.reply_tokens"
            )

    def _share(self, items: Sequence[Any]) -> Sequence[Any]:
        rank, count = self._processes.process_index, self._processes.num_processes
        return items[len(items) * rank // count : len(items) * (rank + 1) // count]
