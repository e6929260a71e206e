"""A tiny transformer, built and warm-started locally, to stand in for a pretrained model."""

import itertools
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from tokenizers import Regex, Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast
from trl.trainer.utils import pad

from beacon_envs.protocols import FIRST_EVALUATION_SEED
from beacon_rl.errors import InputError
from beacon_rl.train.config import WarmStartConfig
from beacon_rl.train.lm.arena import Arena, Game, Reply
from beacon_rl.train.lm.config import HEAD_SIZE, TinyModel

Example = tuple[str, str]  # a prompt, and the expert's reply

_BATCH_SIZE = 32
_PROBE_SIZE, _PROBE_EVERY = 128, 2
_MAX_VOCABULARY = 2048
_IGNORED = -100
_CHAT_TEMPLATE = (
    "{% for message in messages %}{{ message.content }}"
    "{{ '<reply>' if message.role == 'user' else '<end>' }}{% endfor %}"
)


def build(
    shape: TinyModel, arena: Arena, warm_start: WarmStartConfig, seed: int, folder: Path
) -> None:
    """Save a model and its tokenizer in `folder`."""
    rng = np.random.default_rng([seed, 1])
    torch.manual_seed(seed)
    examples = _demonstrations(arena, warm_start, rng)
    tokenizer = _train_tokenizer(examples)
    config = LlamaConfig(
        vocab_size=len(tokenizer),
        hidden_size=shape.width,
        intermediate_size=2 * shape.width,
        num_hidden_layers=shape.layers,
        num_attention_heads=shape.width // HEAD_SIZE,
        max_position_embeddings=8192,
        initializer_range=shape.width**-0.5,
        bos_token_id=None,
        eos_token_id=tokenizer.eos_token_id,
        pad_token_id=tokenizer.pad_token_id,
    )
    model = LlamaForCausalLM(config)
    _imitate(model, tokenizer, examples, warm_start, rng)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)


def _demonstrations(
    arena: Arena, warm_start: WarmStartConfig, rng: np.random.Generator
) -> list[Example]:
    examples: list[Example] = []

    def demonstrate(game: Game) -> Reply:
        if not game.view.has("expert_action"):
            raise InputError("the tiny model needs an environment with `expert_action`")
        best = game.view.call("expert_action")
        if not isinstance(best, str):
            best = game.view.call("action_texts")[best]
        examples.append((game.prompt, best))
        detour = rng.random() < warm_start.noise and game.actions
        return Reply(game.prompt, str(rng.choice(list(game.actions))) if detour else best)

    tasks = rng.integers(FIRST_EVALUATION_SEED, size=warm_start.episodes).tolist()
    arena.play(tasks, lambda games: [demonstrate(game) for game in games] or None)
    return examples


def _imitate(
    model: LlamaForCausalLM,
    tokenizer: PreTrainedTokenizerFast,
    examples: Sequence[Example],
    warm_start: WarmStartConfig,
    rng: np.random.Generator,
) -> None:
    """Imitate until the expert's whole reply has the wanted mean probability."""

    def draw(size: int) -> list[Example]:
        return [examples[i] for i in rng.integers(len(examples), size=size)]

    optimizer = torch.optim.AdamW(model.parameters(), warm_start.lr, fused=True)
    probe = draw(_PROBE_SIZE)
    for update in range(warm_start.max_updates + 1):
        if update % _PROBE_EVERY == 0 or update == warm_start.max_updates:
            with torch.no_grad():
                competence = _reply_logprobs(model, tokenizer, probe).exp().mean().item()
            if competence >= warm_start.competence:
                return
        optimizer.zero_grad()
        (-_reply_logprobs(model, tokenizer, draw(_BATCH_SIZE)).mean()).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
    raise InputError(
        f"the warm start reached competence {competence:.2f} of {warm_start.competence}; "
        "lower warm_start.competence, or raise warm_start.max_updates"
    )


def _reply_logprobs(
    model: LlamaForCausalLM, tokenizer: PreTrainedTokenizerFast, batch: Sequence[Example]
) -> torch.Tensor:
    prompts = tokenizer([f"{prompt}<reply>" for prompt, _ in batch])["input_ids"]
    replies = tokenizer([f"{reply}<end>" for _, reply in batch])["input_ids"]
    rows = [torch.tensor(prompt + reply) for prompt, reply in zip(prompts, replies, strict=True)]
    ids = pad(rows, padding_side="left")
    mask = pad([torch.ones_like(row) for row in rows], padding_side="left")
    labels = pad([torch.tensor(reply) for reply in replies], _IGNORED, padding_side="left")
    logits = model(ids, mask, logits_to_keep=labels.shape[1] + 1, use_cache=False).logits[:, :-1]
    losses = torch.nn.functional.cross_entropy(logits.transpose(1, 2), labels, reduction="none")
    return -losses.sum(dim=1)


def _train_tokenizer(examples: Sequence[Example]) -> PreTrainedTokenizerFast:
    """Byte-level BPE that may merge a whole word, so any text can be written and most is short."""
    bpe = Tokenizer(models.BPE())
    words = pre_tokenizers.Split(Regex(r"\s?\S+"), "isolated")
    as_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    bpe.pre_tokenizer = pre_tokenizers.Sequence([words, as_bytes])
    bpe.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=_MAX_VOCABULARY,
        special_tokens=["<pad>", "<reply>", "<end>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    bpe.train_from_iterator(itertools.chain.from_iterable(examples), trainer)
    return PreTrainedTokenizerFast(
        tokenizer_object=bpe, pad_token="<pad>", eos_token="<end>", chat_template=_CHAT_TEMPLATE
    )
