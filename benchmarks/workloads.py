"""Real rows, models and collators to train on, for padloom and for the stock pipeline."""

import csv
import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from importlib.resources import files
from pathlib import Path
from typing import Any

import datasets
import peft
import transformers
from transformers import BertConfig, DataCollatorForLanguageModeling, DataCollatorForSeq2Seq, DataCollatorWithPadding

import padloom
from benchmarks.harness import Bench
from benchmarks.sentence import BERT, SST
from benchmarks.texts import paragraphs
from collators import CausalCollator, SentenceCollator

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SIZE: dict[str, Any] = {"hidden_size": 384, "num_hidden_layers": 6, "num_attention_heads": 6, "intermediate_size": 1536}


@dataclass
class Workload:
    name: str
    model: Callable[[], Any]
    batch_size: int
    rows: Any
    collator: Any
    stock_rows: Any
    stock_collator: Any


def classes(bench: Bench, name: str, file: str, tokenizer_name: str, text_key: str = "sentence") -> Workload:
    tokenizer = padloom.load_tokenizer(tokenizer_name)
    options: dict[str, Any] = {"data_files": str(bench.data / file), "split": "train", "cache_dir": bench.new_cache()}
    rows = padloom.load_dataset("sentence", tokenizer=tokenizer, text_key=text_key, **options)
    texts = datasets.Dataset.from_dict(rows.select_columns(["sentence", "label"])[:])
    stock_rows = texts.map(lambda batch: tokenizer(batch["sentence"]), batched=True)
    config = BertConfig(vocab_size=len(tokenizer), **SIZE)
    return Workload(
        f"`{name}`, classes",
        lambda: transformers.BertForSequenceClassification(config),
        32,
        rows,
        SentenceCollator(tokenizer),
        stock_rows,
        DataCollatorWithPadding(tokenizer),
    )


def sst(bench: Bench) -> Workload:
    return classes(bench, "binary_sst", SST, BERT)


def nsmc(bench: Bench) -> Workload:
    return classes(bench, "nsmc", "nsmc/validation.txt", "google-bert/bert-base-multilingual-cased", "document")


def equal_rows(bench: Bench) -> Workload:
    work = sst(bench)
    chosen = [index for index, ids in enumerate(work.rows["input_ids"]) if len(ids) == 24] * 10
    rows, stock_rows = work.rows.select(chosen), work.stock_rows.select(chosen)
    return replace(work, name="rows of equal length, classes", rows=rows, stock_rows=stock_rows)


def masked(bench: Bench) -> Workload:
    tokenizer = padloom.load_tokenizer(BERT)
    texts = paragraphs(bench)[::10]
    rows = datasets.Dataset.from_dict(dict(tokenizer(texts, truncation=True, max_length=256)))
    collator, config = DataCollatorForLanguageModeling(tokenizer), BertConfig(**SIZE)
    name = "`wcxb_text`, masked LM"
    return Workload(name, lambda: transformers.BertForMaskedLM(config), 16, rows, collator, rows, collator)


def answers(bench: Bench) -> Workload:
    tokenizer = transformers.AutoTokenizer.from_pretrained("distilbert/distilgpt2", pad_token="<|endoftext|>")

    def encode(record: dict[str, str]) -> dict[str, list[int]]:
        question, answer = tokenizer([record["question"] + "\n", record["answer"] + tokenizer.eos_token]).input_ids
        return {"input_ids": question + answer, "labels": [-100] * len(question) + answer}

    records = map(json.loads, (bench.data / "gsm8k/problems.jsonl").read_text(encoding="utf-8").splitlines())
    rows, collator = datasets.Dataset.from_list(list(map(encode, records))), DataCollatorForSeq2Seq(tokenizer)
    config = llama_config(tokenizer)
    return Workload("`gsm8k`, causal", lambda: transformers.LlamaForCausalLM(config), 8, rows, collator, rows, collator)


def llama_config(tokenizer: Any, **settings: Any) -> Any:
    own: dict[str, Any] = {"intermediate_size": 1024, "vocab_size": len(tokenizer), "tie_word_embeddings": True}
    return transformers.LlamaConfig(**SIZE | own | settings)


def chat_tokenizer() -> Any:
    tokenizer = transformers.AutoTokenizer.from_pretrained(SMOL)
    tokenizer.chat_template = (files("trl") / "chat_templates/qwen2_5.jinja").read_text()
    return tokenizer


def chats(bench: Bench, name: str, path: Path, batch_size: int = 8) -> Workload:
    tokenizer = chat_tokenizer()
    options: dict[str, Any] = {"data_files": str(path), "split": "train", "cache_dir": bench.new_cache()}
    rows = padloom.load_dataset("chat", tokenizer=tokenizer, max_length=8192, **options)
    stock_rows = datasets.Dataset.from_dict(rows.select_columns(["input_ids", "labels"])[:])
    model = partial(transformers.LlamaForCausalLM, llama_config(tokenizer, max_position_embeddings=8192))
    return Workload(
        name, model, batch_size, rows, CausalCollator(tokenizer), stock_rows, DataCollatorForSeq2Seq(tokenizer)
    )


def functions(bench: Bench) -> Workload:
    return chats(bench, "`stock_functions`", bench.data / "stock_functions/train.jsonl")


def adapter(bench: Bench) -> Workload:
    def model() -> Any:
        base = transformers.AutoModelForCausalLM.from_pretrained(SMOL, dtype="float32")
        return peft.get_peft_model(base, peft.LoraConfig(task_type="CAUSAL_LM"))

    return replace(functions(bench), name="`stock_functions`, SmolLM2-135M with LoRA", model=model, batch_size=4)


def intents(bench: Bench, name: str = "`banking77` under a list of its classes", manual: str = "") -> Workload:
    with (bench.data / "banking77/queries.csv").open(encoding="utf-8", newline="") as file:
        records = list(csv.DictReader(file))
    classes = ", ".join(sorted({record["category"] for record in records}))
    system, path = (
        manual or f"Name the intent of the message. It is one of: {classes}.",
        Path(bench.new_cache(), "a.jsonl"),
    )
    lines = (json.dumps({"system": system, "prompt": one["text"], "completion": one["category"]}) for one in records)
    path.write_text("\n".join(lines))
    return chats(bench, name, path)


def long_prefix(bench: Bench) -> Workload:
    tokenizer = chat_tokenizer()
    manual = tokenizer.decode(tokenizer.encode("\n".join(paragraphs(bench)[:500]), verbose=False)[:4000])
    return replace(intents(bench, "`banking77` under 4,000 tokens", manual), batch_size=4)
