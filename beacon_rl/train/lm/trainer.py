"""TRL's GRPO trainer, with episodes for prompts and `beacon_rl.credit` for its advantages."""

import inspect
import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from accelerate.utils import gather_object
from datasets import Dataset
from transformers import AutoTokenizer
from trl.trainer.grpo_config import GRPOConfig
from trl.trainer.grpo_trainer import GRPOTrainer

from beacon_envs.protocols import FIRST_EVALUATION_SEED
from beacon_rl.credit.api import Estimator
from beacon_rl.errors import InputError
from beacon_rl.train.lm.arena import Arena, Game, Played, Reply
from beacon_rl.train.lm.credit import Credit
from beacon_rl.train.lm.dialogue import Dialogue
from beacon_rl.train.lm.outcomes import outcomes
from beacon_rl.train.lm.refusals import refuse_unusable
from beacon_rl.train.lm.text_env import Env
from beacon_rl.train.stalls import PATIENCE, StallCutter

# TRL's figures for these would be means over turns, padding included.
_TURN_REWARD_METRICS = ("reward", "frac_reward_zero_std")
_THINKING_TAGS = ("<think>", "</think>")
_BATCHES_WITHOUT_A_VALID_REPLY = 3


def turn_reward(reward: list[float], **_: Any) -> list[float]:
    """TRL needs a reward function. This one only fills its table of completions."""
    return reward


class BeaconTrainer(GRPOTrainer):
    """Trains a causal language model on multi-turn episodes of a `TextEnv`.

    Each turn is one row of TRL's batch: the state is the prompt, which gets no loss, and the
    reply is the completion, all of whose tokens get the step's advantage. The sizes in `args`
    count episodes, and `num_generations` episodes share a task.

    Args:
        model: A name, a folder or a loaded model.
        make_env: Makes one environment. `reset(seed=n)` must start task n.
        args: TRL's config, with `max_steps` set.
        estimator: A name in `beacon_rl.credit.ESTIMATORS`, or a function like them.
        credit: Further arguments of `beacon_rl.credit.advantages`, such as `gamma`.
        dialogue: The prompt and its history, the penalty for a malformed reply, the turn limit.
        cut_stalls: End a training episode once it has stalled. It keeps its credit.
        cut_patience: The stale turns allowed, beyond what another attempt at the task needed.
        train_turns: A turn limit for training episodes, in place of the dialogue's.
        make_eval_env: Makes an environment for evaluation, if that is another.
        eval_episodes: How many unseen tasks `evaluate` plays.
        eval_temperature: The temperature of evaluation, if it is not that of training.
        max_parallel: The most episodes in play at once in a process.
        **kwargs: For `GRPOTrainer`: `peft_config`, `processing_class`, `callbacks` and so on.
            Those that bring other prompts, tools or rewards are refused; see `BeaconGRPOTrainer`.
    """

    # The base classes type these too loosely to use.
    args: Any
    model: Any
    eval_dataset: Any
    _logs: Any
    _generate_single_turn: Any

    def __init__(
        self,
        model: Any,
        make_env: Callable[[], Env],
        args: GRPOConfig,
        *,
        estimator: str | Estimator = "beacon",
        credit: Mapping[str, Any] | Credit | None = None,
        dialogue: Dialogue | None = None,
        cut_stalls: bool = False,
        cut_patience: int = PATIENCE,
        train_turns: int | None = None,
        make_eval_env: Callable[[], Env] | None = None,
        eval_episodes: int = 128,
        eval_temperature: float | None = None,
        max_parallel: int | None = None,
        **kwargs: Any,
    ) -> None:
        refuse_unusable(args, kwargs)
        if eval_temperature is not None and not eval_temperature > 0:
            raise InputError(f"eval_temperature must be above 0, not {eval_temperature}")
        self._dialogue = dialogue = dialogue or Dialogue()
        if not isinstance(credit, Credit):
            credit = Credit(estimator, credit or {}, dialogue.invalid_penalty)
        self._credit, self._max_parallel = credit, max_parallel
        self._new_cutter = cutters(cut_stalls, cut_patience)
        in_training = dialogue if train_turns is None else replace(dialogue, max_turns=train_turns)
        self._arena = Arena(make_env, in_training, max_parallel)
        self._make_eval_env = make_eval_env or make_env
        Arena(self._make_eval_env, dialogue).check()
        loading: Any = args.model_init_kwargs or {}
        if isinstance(model, str):
            args.model_init_kwargs = {"use_safetensors": True, **loading}
        tokenizer = kwargs.pop("processing_class", None) or AutoTokenizer.from_pretrained(
            model if isinstance(model, str) else model.config.name_or_path,
            revision=loading.get("revision"),
            trust_remote_code=args.trust_remote_code,
        )
        self._chats = tokenizer.chat_template is not None
        tasks = _training_tasks(args)
        super().__init__(
            model,
            reward_funcs=[turn_reward],  # type: ignore[list-item]
            args=args,
            # If the prompts are chats, TRL ends a reply at the template's end of turn.
            train_dataset=Dataset.from_dict(
                {"task": tasks, "prompt": [self._ask("")] * len(tasks)}
            ),
            eval_dataset=unseen_tasks(eval_episodes),
            processing_class=tokenizer,
            **kwargs,
        )
        self._rows: list[tuple[Reply, bool]] = []  # the reply, and whether it counts
        self._invalid_batches: int | None = 0  # None once a reply has been valid
        self._eval_temperature = eval_temperature
        special = self._tokenizer.added_tokens_decoder
        self._unspoken = {
            id_
            for id_, token in special.items()
            if token.special and token.content not in _THINKING_TAGS
        }
        self._template_opens_thinking = _opens_thinking(
            self._tokenizer.decode(self._tokenize_prompts([self._ask(".")])[0][0])
        )

    def train(self, resume_from_checkpoint: Any = None, *args: Any, **kwargs: Any) -> Any:
        """Earlier checkpoints are written over only with `resume_from_checkpoint=False`."""
        folder = Path(self.args.output_dir)
        if resume_from_checkpoint is None and any(folder.glob("checkpoint-*")):
            raise InputError(
                f"{folder} holds checkpoints; choose another output_dir, or continue with "
                "resume_from_checkpoint=True"
            )
        with closing(self._arena):
            return super().train(resume_from_checkpoint, *args, **kwargs)

    def evaluate(
        self, eval_dataset: Any = None, ignore_keys: Any = None, metric_key_prefix: str = "eval"
    ) -> dict[str, float]:
        """Play each task in the column `task` once, and log the mean outcomes."""
        started = time.perf_counter()
        episodes = self.play((self.eval_dataset if eval_dataset is None else eval_dataset)["task"])
        figures = _known(outcomes(episodes)) | {"runtime": time.perf_counter() - started}
        metrics = {f"{metric_key_prefix}_{name}": value for name, value in figures.items()}
        self.log(dict(metrics))
        self.control = self.callback_handler.on_evaluate(
            self.args, self.state, self.control, metrics
        )
        return metrics

    def play(self, tasks: Sequence[int], make_env: Callable[[], Env] | None = None) -> list[Played]:
        """Play each task as in evaluation. Training's random numbers are left alone.

        Args:
            tasks: Seeds for the environment's `reset`.
            make_env: Makes the environment, if it is not that of evaluation.
        """
        arena = Arena(make_env or self._make_eval_env, self._dialogue, self._max_parallel)
        rank, device = self.accelerator.process_index, self.accelerator.device
        self.model.eval()
        with (
            closing(arena),
            self._sampling_at(self._eval_temperature),
            torch.random.fork_rng(
                [] if device.type == "cpu" else [device], device_type=device.type
            ),
        ):
            torch.manual_seed(FIRST_EVALUATION_SEED + rank)
            return self._play(arena, list(tasks)[rank :: self.accelerator.num_processes])

    def _generate_and_score_completions(self, inputs: list[dict[str, Any]]) -> dict[str, Any]:
        """Play this process's episodes, give credit over all, and take an equal share of turns."""
        cutter = self._new_cutter()
        episodes = self._play(self._arena, [row["task"] for row in inputs], cutter)
        advantages, figures = self._credit.assign(
            episodes, self.num_generations, self.state.global_step
        )
        figures = _known(outcomes(episodes)) | figures
        if cutter:
            figures["cut"] = sum(played.ending == "cut" for played in episodes) / len(episodes)
        self._stop_if_never_valid(episodes)
        turns = [
            (reply, step.reward)
            for played in episodes
            for reply, step in zip(played.replies, played.episode.steps, strict=True)
        ]

        # Processes must make equally many passes, and TRL's reward code needs whole groups.
        processes = self.accelerator.num_processes
        padding = -len(turns) % math.lcm(processes * self._passes, self.num_generations)
        turns = turns[:1] * padding + turns
        advantages = np.pad(advantages, (padding, 0))
        share = len(turns) // processes
        mine = range(len(turns))[self.accelerator.process_index * share :][:share]

        self._rows = [(turns[row][0], row >= padding) for row in mine]
        rows: list[dict[str, Any]] = [
            {"prompt": turns[row][0].prompt, "reward": turns[row][1]} for row in mine
        ]
        batch = super()._generate_and_score_completions(rows)
        batch["advantages"] = batch["advantages"].new_tensor(advantages[mine])
        self._logs["advantages"].extend(advantages.tolist())  # pushes out TRL's own

        metrics = self._metrics["train"]
        for name in [name for name in metrics if name.startswith(_TURN_REWARD_METRICS)]:
            del metrics[name]
        for name, value in figures.items():
            metrics[name].append(value)
        return batch

    def _generate(self, prompts: list[Any]) -> tuple[Any, ...]:
        """Give TRL the turns already played, with their tokens exactly as they were sampled."""
        replies = [reply for reply, _ in self._rows]
        return (
            [reply.prompt_ids for reply in replies],
            [reply.ids for reply in replies],
            [[int(counts)] * len(reply.ids) for reply, counts in self._rows],
            [reply.text for reply in replies],
            None if replies[0].logprobs is None else [reply.logprobs for reply in replies],
            None if replies[0].candidates is None else [reply.candidates for reply in replies],
            {},  # no extra fields
            None,  # no images
        )

    def _get_per_token_logps_and_entropies(
        self, model: Any, input_ids: Any, attention_mask: Any, *args: Any, **kwargs: Any
    ) -> Any:
        if kwargs.get("batch_size"):  # TRL's figure counts episodes, and these rows are turns
            kwargs["batch_size"] = len(input_ids) // self._passes
        base = self.accelerator.unwrap_model(self.model)
        base = base.get_base_model() if hasattr(base, "get_base_model") else base
        if "position_ids" in inspect.signature(type(base).forward).parameters:
            model = _counting_from_first_token(model)
        return super()._get_per_token_logps_and_entropies(
            model, input_ids, attention_mask, *args, **kwargs
        )

    def _send_telemetry(self) -> None:
        """Send none, even if `huggingface_hub` was imported before this package could say so."""

    @property
    def _passes(self) -> int:
        """Forward passes that a process makes over one batch of episodes."""
        return int(self.args.steps_per_generation)

    def _play(
        self, arena: Arena, tasks: Sequence[int], cutter: StallCutter | None = None
    ) -> list[Played]:
        """The episodes of all processes, in the order of their ranks."""
        episodes = arena.play(tasks, self._reply, cutter, self._credit.sees_flags)
        if self.use_vllm:
            self.vllm_generation.sleep()
        return list(gather_object(episodes))

    def _reply(self, games: Sequence[Game]) -> list[Reply] | None:
        # Sharded weights and vLLM need every process in every call, so an idle one asks nonsense.
        if not any(gather_object([len(games)])):
            return None
        prompts = [game.prompt for game in games]
        prompt_ids, _ = self._tokenize_prompts([self._ask(text) for text in prompts or ["."]])
        self._check_length(max(map(len, prompt_ids)))
        ids, logprobs, candidates = self._generate_single_turn(prompt_ids, None, 1)
        replies = []
        for row, prompt in enumerate(prompts):
            spoken = [token for token in ids[row] if token not in self._unspoken]
            text = self._tokenizer.decode(spoken, clean_up_tokenization_spaces=False)
            if self._template_opens_thinking or prompt.rstrip().endswith("<think>"):
                text = f"<think>{text}"
            sampled = logprobs and logprobs[row], candidates and candidates[row]
            cut_off = ids[row][-1] not in self.eos_token_ids
            replies.append(Reply(prompt, text, prompt_ids[row], ids[row], *sampled, cut_off))
        return replies

    @contextmanager
    def _sampling_at(self, temperature: float | None) -> Iterator[None]:
        def sample_at(value: float) -> None:
            if self.use_vllm:
                self.vllm_generation.temperature = value
            else:
                self.generation_config.temperature = self.generation_kwargs["temperature"] = value

        if temperature is None:
            yield
            return
        usual = (self.args.generation_kwargs or {}).get("temperature", self.temperature)
        sample_at(temperature)
        try:
            yield
        finally:
            sample_at(usual)

    def _stop_if_never_valid(self, batch: Sequence[Played]) -> None:
        if self._invalid_batches is None:
            return
        before_resuming = any(line.get("invalid", 1) < 1 for line in self.state.log_history)
        if before_resuming or any(True in played.valid for played in batch):
            self._invalid_batches = None
            return
        self._invalid_batches += 1
        if self._invalid_batches >= min(_BATCHES_WITHOUT_A_VALID_REPLY, _batches(self.args)):
            reply = batch[0].replies[0]
            why = "ran out of tokens" if reply.cut_off else "was whole"
            raise InputError(
                f"no reply was valid in {self._invalid_batches} batch(es) of episodes, so there is "
                f"nothing to learn from. The first reply {why}: {reply.text[:200]!r}. Check the "
                "prompt's template and the length allowed for a reply, or use a stronger model"
            )

    def _ask(self, text: str) -> Any:
        return [{"role": "user", "content": text}] if self._chats else f"{text}\n"

    def _check_length(self, prompt: int) -> None:
        context = getattr(self.model.config.get_text_config(), "max_position_embeddings", None)
        if context is not None and prompt + (self.max_completion_length or 1) > context:
            raise InputError(
                f"a prompt of {prompt} tokens and a reply of {self.max_completion_length} do not "
                f"fit the model's {context}; show less history or fewer actions, or allow "
                "shorter replies"
            )


def unseen_tasks(count: int) -> Dataset:
    """The first `count` tasks of those that training never draws."""
    if count < 1:
        raise InputError(f"evaluation needs at least 1 episode, not {count}")
    return Dataset.from_dict({"task": FIRST_EVALUATION_SEED + np.arange(count)})


def cutters(cut_stalls: bool, patience: int) -> Callable[[], StallCutter | None]:
    """Makes each training batch's cutter, if there is to be one."""
    if not cut_stalls and patience != PATIENCE:
        raise InputError("cut_patience has no effect without cut_stalls")
    StallCutter(patience)  # a bad value is refused before a model is loaded
    return lambda: StallCutter(patience) if cut_stalls else None


def _known(figures: Mapping[str, Any]) -> dict[str, float]:
    """TRL logs numbers only."""
    return {name: value for name, value in figures.items() if value is not None}


def _opens_thinking(prompt: str) -> bool:
    return prompt.rfind("<think>") > prompt.rfind("</think>")


def _batches(args: Any) -> int:
    """How many batches of episodes the run plays."""
    passes = args.max_steps * args.gradient_accumulation_steps
    return int(-(-passes // (args.steps_per_generation * args.num_iterations)))


def _training_tasks(args: Any) -> list[int]:
    """A new task for every group of the run."""
    count = _batches(args) * args.generation_batch_size // args.num_generations
    return list(np.random.default_rng(args.seed).integers(FIRST_EVALUATION_SEED, size=count))


def _counting_from_first_token(model: Any) -> Callable[..., Any]:
    """`generate` skips left padding when it numbers positions, and TRL's loss does not. With
    absolute positions (GPT-2) the loss would see another policy than the one that played."""

    def forward(**inputs: Any) -> Any:
        return model(**inputs, position_ids=(inputs["attention_mask"].cumsum(1) - 1).clamp(min=0))

    return forward
