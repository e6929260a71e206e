"""A tiny stand-in for a pretrained model, so that `trl_sqlite.py` runs on a CPU with no download.

It imitates conversations, most of which wander through the database at random. So it can call the
tool, write a query and copy an id from a result, but it seldom picks the queries that are needed.
"""

import random
from pathlib import Path

import torch
from tokenizers import Regex, Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast
from trl_sqlite import COUNTRIES, QUESTIONS, ROWS, TABLES, query

# It leaves out the system message and the description of the tools, which never change.
CHAT_TEMPLATE = (
    "{% for m in messages %}"
    "{% if m.role == 'user' %}{{ m.content }}"
    "{% elif m.role == 'tool' %}{{ m.content }}"
    "{% elif m.role == 'assistant' %}<assistant>{% generation %}{{ m.content }}"
    "{% for call in m.tool_calls or [] %}<call>{{ call.function | tojson }}</call>{% endfor %}"
    "<end>{% endgeneration %}{% endif %}{% endfor %}"
    "{% if add_generation_prompt %}<assistant>{% endif %}"
)
RESPONSE_TEMPLATE = {
    "defaults": {"role": "assistant"},
    "start_anchor": "<assistant>",
    "fields": {
        "tool_calls": {
            "open": "<call>",
            "close": "</call>",
            "repeats": True,
            "content": "json",
            "transform": {"type": "function", "function": "{content}"},
        },
        "content": {"close": "<end>", "content": "text"},
    },
}


def wander(rng):
    """A question, and a walk from its order to a country. One walk in four heeds the question."""
    table, value, wording = "orders", rng.randint(1, ROWS), rng.choice(list(QUESTIONS))
    messages = [{"role": "user", "content": f"In which country {wording}, for order {value}?"}]
    route = list(QUESTIONS[wording]) if rng.random() < 0.25 else []
    while table:
        column = route.pop(0) if route else rng.choice(list(TABLES[table]))
        sql = f"SELECT {column} FROM {table} WHERE id = {value}"
        call = {"type": "function", "function": {"name": "query", "arguments": {"sql": sql}}}
        table, value = TABLES[table][column], query(sql)[column]
        messages.append({"role": "assistant", "content": "", "tool_calls": [call]})
        messages.append({"role": "tool", "name": "query", "content": str({column: value})})
    return [*messages, {"role": "assistant", "content": value}]


def make_tokenizer(conversations):
    """Byte-level BPE, in which each table, column, country and number is a token of its own."""
    names = {*TABLES, *COUNTRIES, *(column for columns in TABLES.values() for column in columns)}
    alone = Regex(rf"<assistant>|<end>|\d+|\b({'|'.join(sorted(names))})\b")
    bpe = Tokenizer(models.BPE())
    as_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    bpe.pre_tokenizer = pre_tokenizers.Sequence([pre_tokenizers.Split(alone, "isolated"), as_bytes])
    bpe.decoder = decoders.ByteLevel()
    special = {"pad_token": "<pad>", "eos_token": "<end>", "chat_template": CHAT_TEMPLATE}
    texts = PreTrainedTokenizerFast(tokenizer_object=bpe, **special).apply_chat_template(
        conversations, tokenize=False
    )
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    bpe.train_from_iterator(
        texts, trainers.BpeTrainer(initial_alphabet=alphabet, show_progress=False)
    )
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=bpe, **special)
    tokenizer.response_template = RESPONSE_TEMPLATE
    return tokenizer


def build(folder, updates=300):
    """Save the model and its tokenizer in `folder`, unless they are there already."""
    if Path(folder, "model.safetensors").exists():
        return str(folder)
    rng = random.Random(0)
    torch.manual_seed(0)
    conversations = [wander(rng) for _ in range(2048)]
    tokenizer = make_tokenizer(conversations[:256])
    data = tokenizer.apply_chat_template(
        conversations, padding=True, return_tensors="pt", return_assistant_tokens_mask=True
    )
    labels = data["input_ids"].masked_fill(data["assistant_masks"] == 0, -100)
    config = LlamaConfig(
        vocab_size=len(tokenizer),
        hidden_size=48,
        intermediate_size=96,
        num_hidden_layers=2,
        num_attention_heads=3,
        initializer_range=48**-0.5,
        bos_token_id=None,
        eos_token_id=tokenizer.eos_token_id,
        pad_token_id=tokenizer.pad_token_id,
    )
    model = LlamaForCausalLM(config)
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 1e-2, updates, pct_start=0.2)
    for _ in range(updates):
        batch = torch.randint(len(labels), (16,))
        model(data["input_ids"][batch], labels=labels[batch], use_cache=False).loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
    tokenizer.save_pretrained(folder)
    model.save_pretrained(folder)
    return str(folder)
