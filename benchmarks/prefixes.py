"""Whole runs on rows that begin alike, and under the trainers of TRL and sentence-transformers."""

import copy
import json
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import datasets
import numpy as np
import sentence_transformers as st
import transformers
import trl
from sentence_transformers.cross_encoder.losses import BinaryCrossEntropyLoss
from sentence_transformers.sentence_transformer.losses import MultipleNegativesRankingLoss

import padloom
from benchmarks import workloads
from benchmarks.harness import Bench, Result, speedup
from benchmarks.training import ON_GPU, Pair, peak_memory
from padloom.unpadding import models_in

STEPS = 100 if ON_GPU else 4


def run(bench: Bench) -> Iterator[Result]:
    for make, beside_stock, beside_others in ((workloads.functions, 6, 4), (workloads.intents, 10, 6)):
        pair = Pair(bench, make(bench))
        yield pair.race("train", "stock", 2 * STEPS, beside_stock)
        yield pair.race_others(STEPS // 2, beside_others)
    polite, long = _polite_pairs(bench), _long_pairs(bench)
    yield from _under("`polite_pairs`, `RewardTrainer`", bench, partial(_trl, "Reward", 8), polite, 16 * STEPS, time=2)
    yield from _under("`polite_pairs`, `DPOTrainer`", bench, partial(_trl, "DPO", 8), polite, 8 * STEPS, tokens=2.7)
    yield from _under("`dpo_pairs`, `DPOTrainer`", bench, partial(_trl, "DPO", 4), long, 2 * STEPS, tokens=2)
    questions = _questions(bench)
    yield from _under("`xquad`, all-MiniLM-L6-v2", bench, _embedder, questions, 16 * STEPS, time=1.3)
    yield from _under("`xquad`, a reranker", bench, _reranker, questions, 16 * STEPS, time=1.3)
    yield Pair(bench, workloads.long_prefix(bench)).race("train", "stock", STEPS // 4)
    yield Pair(bench, workloads.adapter(bench)).race("train", "stock", STEPS // 4)
    yield from [] if ON_GPU else [peak_memory(bench, "adapter", 1)]


def _under(
    name: str, bench: Bench, make: Callable[[Any, str], Any], rows: Any, size: int, **targets: float
) -> Iterator[Result]:
    """One trainer with and without `unpad`. Each round has `size` other rows, after a first to warm up."""
    seconds: dict[str, list[float]] = {"ours": [], "stock": []}
    tokens: dict[str, list[int]] = {side: [] for side in seconds}
    for turn in range(1 + min(bench.rounds, 3)):
        chosen = rows.select(np.resize(np.random.default_rng(turn).permutation(len(rows)), size if turn else 4))
        for side in reversed(seconds) if turn % 2 else seconds:
            trainer = make(chosen, bench.new_cache())
            counts: list[int] = []
            trainer.remove_callback(transformers.PrinterCallback)
            for model in models_in(padloom.unpad(trainer) if side == "ours" else trainer):
                model.get_input_embeddings().register_forward_pre_hook(
                    lambda _, ids, to=counts: to.append(ids[0].numel())
                )
            start = time.perf_counter()
            trainer.train()
            seconds[side] += [time.perf_counter() - start] * bool(turn)
            tokens[side] += [sum(counts)] * bool(turn)
    yield speedup(f"{name}: train, without `unpad`", seconds, "stock", at_least=targets.get("time"))
    if "tokens" in targets:
        ours, stock = sum(tokens["ours"]), sum(tokens["stock"])
        measure = f"{name}: tokens through both models, without `unpad` / with"
        yield Result(measure, [stock / ours], f"{ours:,}, {stock:,}", targets["tokens"])


def _settings(output: str, batch_size: int = 8) -> dict[str, Any]:
    quiet = {"output_dir": output, "save_strategy": "no", "disable_tqdm": True}
    return quiet | {"per_device_train_batch_size": batch_size, "num_train_epochs": 1, "bf16": ON_GPU}


def _trl(kind: str, batch_size: int, rows: Any, output: str) -> Any:
    tokenizer = workloads.chat_tokenizer()
    config = workloads.llama_config(tokenizer, num_labels=1)
    model = (transformers.LlamaForCausalLM if kind == "DPO" else transformers.LlamaForSequenceClassification)(config)
    arguments = getattr(trl, f"{kind}Config")(**_settings(output, batch_size))
    reference = {"ref_model": copy.deepcopy(model)} if kind == "DPO" else {}
    return getattr(trl, f"{kind}Trainer")(
        model, args=arguments, train_dataset=rows, processing_class=tokenizer, **reference
    )


def _embedder(rows: Any, output: str) -> Any:
    model, arguments = st.SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2"), _settings(output)
    return st.SentenceTransformerTrainer(
        model, st.SentenceTransformerTrainingArguments(**arguments), rows, loss=MultipleNegativesRankingLoss(model)
    )


def _reranker(rows: Any, output: str) -> Any:
    """Every other question gets the passage of the one before."""
    passages = [rows[index - index % 2]["positive"] for index in range(len(rows))]
    labelled = {"query": rows["anchor"][:], "passage": passages, "label": [1.0, 0.0] * (len(rows) // 2)}
    model, arguments = st.CrossEncoder("cross-encoder/ms-marco-MiniLM-L6-v2"), _settings(output)
    return st.CrossEncoderTrainer(
        model,
        st.CrossEncoderTrainingArguments(**arguments),
        datasets.Dataset.from_dict(labelled),
        loss=BinaryCrossEntropyLoss(model),
    )


def _read(bench: Bench, name: str) -> Any:
    return json.loads((bench.data / name).read_text(encoding="utf-8"))


def _pair(prompt: list[tuple[str, str]], chosen: str, rejected: str) -> dict[str, Any]:
    sides = {"prompt": prompt, "chosen": [("assistant", chosen)], "rejected": [("assistant", rejected)]}
    return {side: [{"role": role, "content": text} for role, text in turns] for side, turns in sides.items()}


def _polite_pairs(bench: Bench) -> Any:
    return datasets.Dataset.from_list(
        [
            _pair([("user", f"{one['instruction']}\n\n{one['input']}".strip())], one["chosen"], one["rejected"])
            for one in _read(bench, "polite_pairs/train.json")
        ]
    )


def _long_pairs(bench: Bench) -> Any:
    roles, pairs = {"human": "user", "gpt": "assistant", "system": "system"}, []
    for one in _read(bench, "dpo_pairs/train.json"):
        prompt = [(roles[turn["from"]], turn["value"]) for turn in one["conversations"]]
        pairs.append(_pair(prompt, one["chosen"]["value"], one["rejected"]["value"]))
    return datasets.Dataset.from_list(pairs)


def _questions(bench: Bench) -> Any:
    passages = [passage for article in _read(bench, "xquad/xquad.en.json")["data"] for passage in article["paragraphs"]]
    pairs = [
        {"anchor": one["question"], "positive": passage["context"]} for passage in passages for one in passage["qas"]
    ]
    return datasets.Dataset.from_list(pairs)
