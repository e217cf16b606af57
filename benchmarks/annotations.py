"""`preference`, `spans` and `qa`, beside TRL's preparation and the recipes of the `transformers` examples."""

import json
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from re import finditer
from typing import Any

import transformers

import collators
import padloom
from benchmarks.harness import Bench, Result, speedup
from benchmarks.language import build, compared, mapped, qwen_like
from benchmarks.memory import costs
from benchmarks.stock_qa import f1_of, training_features
from benchmarks.texts import BERT, documents, paragraphs, saved

SQUAD = "distilbert/distilbert-base-cased-distilled-squad"


def run(bench: Bench) -> Iterator[Result]:
    for suite in (preference, spans, qa, answers):
        yield from suite(bench)


def preference(bench: Bench) -> Iterator[Result]:
    from trl import DPOConfig, DPOTrainer

    texts, (tokenizer, model) = [text[:2000] for text in paragraphs(bench)[:18_000]], qwen_like()
    roles = {"prompt": "user", "chosen": "assistant", "rejected": "assistant"}
    path = saved(
        bench,
        (
            {key: [{"role": role, "content": texts[at + n]}] for n, (key, role) in enumerate(roles.items())}
            for at in range(0, len(texts), 3)
        ),
    )
    arguments = DPOConfig(bench.new_cache(), max_length=None, bf16=False, pad_to_multiple_of=None)
    trainer = DPOTrainer(model, qwen_like()[1], arguments, None, mapped(bench, path).take(2), None, tokenizer)

    def stock() -> Any:
        rows = trainer._prepare_dataset(mapped(bench, path), tokenizer, arguments, "train")
        return rows.select_columns(["prompt_ids", "chosen_ids", "rejected_ids"])

    ours = partial(build, bench, "preference", path, tokenizer, max_length=None)
    pair = collators.PreferenceCollator(tokenizer), trainer.data_collator
    yield from compared(bench, "preference", ours, stock, 4, pair)


def spans(bench: Bench) -> Iterator[Result]:
    """A run of capitalized words stands for a name."""
    tokenizer, name = padloom.load_tokenizer(BERT), r"(?<= )[A-Z][a-z]+( [A-Z][a-z]+)*(?=[ ,.])"
    records = (
        {"text": text, "spans": [{"start": m.start(), "end": m.end(), "label": "name"} for m in finditer(name, text)]}
        for text in paragraphs(bench)[:24_000]
    )
    path = saved(bench, records)

    def aligned(rows: Any) -> Any:
        options = {"truncation": True, "stride": 128, "return_overflowing_tokens": True, "return_offsets_mapping": True}
        encoded = tokenizer(rows["text"], **options)
        encoded["labels"] = []
        for record, offsets in zip(
            encoded.pop("overflow_to_sample_mapping"), encoded.pop("offset_mapping"), strict=True
        ):
            tags = {at: 1 + (at > s["start"]) for s in rows["spans"][record] for at in range(s["start"], s["end"])}
            encoded["labels"].append([tags.get(start, 0) if end else -100 for start, end in offsets])
        return encoded

    pair = collators.TagCollator(tokenizer), transformers.DataCollatorForTokenClassification(tokenizer)
    ours = partial(build, bench, "spans", path, tokenizer)
    yield from compared(bench, "spans", ours, partial(mapped, bench, path, aligned), 2.5, pair)


def qa(bench: Bench) -> Iterator[Result]:
    """Each context has five questions, as in SQuAD."""
    tokenizer, texts = padloom.load_tokenizer(BERT), paragraphs(bench)
    contexts = [text for text in texts if len(text) > 450][:2400]

    def asked(context: str, number: int) -> dict[str, Any]:
        words = list(finditer(r"[A-Za-z0-9]+", context))
        word = words[number % len(words)]
        answers = {"text": [word[0]], "answer_start": [word.start()]}
        return {"question": texts[number][:60], "context": context, "answers": answers}

    path = saved(bench, (asked(own, 5 * at + n) for at, own in enumerate(contexts) for n in range(5)))
    pair = collators.QACollator(tokenizer), transformers.DataCollatorWithPadding(tokenizer)
    stock = partial(mapped, bench, path, partial(training_features, tokenizer))
    yield from compared(bench, "qa", partial(build, bench, "qa", path, tokenizer), stock, 2.5, pair)

    long, cost = [text[:60_000] for text in documents(bench) if len(text) > 20_000], []
    for count in (2000, 8000):
        path = saved(bench, (asked(long[number // 10 % len(long)], number) for number in range(count)))
        cost.append(costs(bench, "qa", path, tokenizer=BERT)["build"].added)
    measure, figures = (
        "qa: build memory above imports, 8,000 / 2,000 long contexts",
        f"{cost[1]:.0f} MB, {cost[0]:.0f} MB",
    )
    yield Result(measure, [cost[1] / cost[0]], figures, at_most=1.3)


def answers(bench: Bench) -> Iterator[Result]:
    source, folder = bench.data / "xquad/xquad.en.json", Path(bench.new_cache())
    transformers.AutoModel.from_pretrained(SQUAD), padloom.load_tokenizer(SQUAD)  # The downloads are not timed.
    commands = {
        "ours": ["padloom", "predict", SQUAD, source, "--output"],
        "stock": ["benchmarks.stock_qa", SQUAD, source],
    }

    def job(side: str) -> None:
        subprocess.run(
            [sys.executable, "-m", *map(str, commands[side]), folder / f"{side}.jsonl"], check=True, capture_output=True
        )

    times = replace(bench, rounds=1).race({side: partial(job, side) for side in commands}, warm_up=False)
    yield speedup("`predict`: `xquad`, the example script", times, "stock", at_least=1.5)
    ours, stock = (f1_of(list(map(json.loads, (folder / f"{side}.jsonl").open())), source) for side in commands)
    yield Result(
        "`predict`: `xquad`, points of F1 below the example script",
        [max(stock - ours, 0)],
        f"{ours:.2f}, {stock:.2f}",
        at_most=0.5,
    )
