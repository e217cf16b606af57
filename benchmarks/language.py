"""`corpus`, `chat`, `tags`, `seq2seq` and `mix`, beside the recipes of the `transformers` examples and of TRL."""

from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec
from itertools import chain
from pathlib import Path
from typing import Any

import datasets
import transformers

import collators
import padloom
from benchmarks.harness import Bench, Result, epoch, speedup
from benchmarks.memory import costs
from benchmarks.texts import BERT, GPT2, XLMR, documents, paragraphs, saved

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def run(bench: Bench) -> Iterator[Result]:
    for suite in (corpus, chat, tags, seq2seq):
        yield from suite(bench)


def compared(
    bench: Bench, name: str, ours: Callable[[], Any], stock: Callable[[], Any], at_least: float, pair: Any = None
) -> Iterator[Result]:
    """A cold build and, with a `pair` of collators, an epoch."""
    yield speedup(f"{name}: cold build", bench.race({"ours": ours, "stock": stock}), "stock", at_least=at_least)
    if pair:
        rows = [split.select(range(min(len(split), 4000))) for split in (ours(), stock())]
        times = bench.race(
            {side: epoch(own, collator, 32) for side, own, collator in zip(("ours", "stock"), rows, pair, strict=True)}
        )
        yield speedup(f"{name}: epoch", times, "stock", at_least=10)


def build(bench: Bench, format: str, path: Path, tokenizer: Any, **options: Any) -> Any:
    return padloom.load_dataset(
        format, data_files=path, tokenizer=tokenizer, split="train", cache_dir=bench.new_cache(), **options
    )


def mapped(bench: Bench, path: Path, *steps: Callable[..., Any]) -> Any:
    rows = datasets.load_dataset("json", data_files=str(path), split="train", cache_dir=bench.new_cache())
    for step in steps:
        rows = rows.map(step, batched=True, remove_columns=rows.column_names)
    return rows


def corpus(bench: Bench) -> Iterator[Result]:
    path = saved(bench, ({"text": text} for text in documents(bench)))
    for name, title, target in ((GPT2, "GPT-2", 7), (BERT, "BERT", 7), (XLMR, "XLM-R", 2.5), (SMOL, "SmolLM2", 6)):
        tokenizer = padloom.load_tokenizer(name)
        masked = tokenizer.mask_token_id is not None
        tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
        encode = partial(_tokenized, tokenizer, return_special_tokens_mask=masked)
        stock = partial(mapped, bench, path, encode, partial(_blocks, size=min(tokenizer.model_max_length, 1024)))
        kind = collators.MaskedCollator if masked else collators.CausalCollator
        pair = kind(tokenizer), transformers.DataCollatorForLanguageModeling(tokenizer, mlm=masked)
        ours = partial(build, bench, "corpus", path, tokenizer)
        yield from compared(bench, f"corpus, {title}", ours, stock, target, pair if name in (GPT2, BERT) else None)
    text, cost = "\n\n".join(documents(bench)), []
    for size in (20, 200):
        (big := path.with_name(f"{size}.txt")).write_text((text * 16)[: size * 10**6], encoding="utf-8")
        cost.append(costs(bench, "corpus", big, tokenizer=GPT2)["build"].added)
    figures = f"{cost[1]:.0f} MB, {cost[0]:.0f} MB"
    yield Result(
        "corpus: build memory above imports, one text of 200 MB / 20 MB", [cost[1] / cost[0]], figures, at_most=1.3
    )


def _tokenized(tokenizer: Any, rows: Any, **options: Any) -> Any:
    return tokenizer(rows["text"], verbose=False, **options)


def _blocks(rows: Any, size: int) -> dict[str, list[list[int]]]:
    joined = {name: list(chain(*lists)) for name, lists in rows.items()}
    return {name: [ids[at : at + size] for at in range(0, len(ids) - size + 1, size)] for name, ids in joined.items()}


def qwen_like(name: str = "qwen2_5") -> tuple[Any, Any]:
    """GPT-2's tokenizer with Qwen's template, and a tiny model for a trainer."""
    tokenizer = padloom.load_tokenizer(GPT2)
    tokenizer.add_special_tokens(
        {"eos_token": "<|im_end|>", "pad_token": "<|endoftext|>", "extra_special_tokens": ["<|im_start|>"]}
    )
    package: Any = find_spec("trl")
    tokenizer.chat_template = (Path(package.origin).with_name("chat_templates") / f"{name}_training.jinja").read_text()
    model = transformers.GPT2LMHeadModel(transformers.GPT2Config(n_layer=1, n_embd=12, vocab_size=len(tokenizer)))
    return tokenizer, model


def _with_a_call(texts: list[str]) -> dict[str, Any]:
    question, result, answer = (text[:2000] for text in texts)
    call = {"type": "function", "function": {"name": "search", "arguments": {"query": question[:40]}}}
    schema = {"type": "object", "properties": {"query": {"type": "string"}}}
    turns = [("user", question), ("assistant", ""), ("tool", result), ("assistant", answer)]
    messages: list[Any] = [{"role": role, "content": content} for role, content in turns]
    messages[1]["tool_calls"] = [call]
    tool = {"name": "search", "description": "Search the web.", "parameters": schema}
    return {"messages": messages, "tools": [{"type": "function", "function": tool}]}


def chat(bench: Bench) -> Iterator[Result]:
    from trl import SFTConfig, SFTTrainer

    texts, (tokenizer, model) = paragraphs(bench)[:24_000], qwen_like()
    turns = [{"role": ("user", "assistant")[n % 2], "content": text[:2000]} for n, text in enumerate(texts)]
    path = saved(bench, ({"messages": turns[at : at + 4]} for at in range(0, len(turns), 4)))
    arguments = SFTConfig(bench.new_cache(), assistant_only_loss=True, max_length=4096, bf16=False)
    trainer = SFTTrainer(model, arguments, train_dataset=mapped(bench, path).take(2), processing_class=tokenizer)

    def stock(path: Path = path, tokenizer: Any = tokenizer) -> Any:
        rows = trainer._prepare_dataset(mapped(bench, path), tokenizer, arguments, False, None, "train")
        return rows.select_columns(["input_ids", "labels"])

    calls = (_with_a_call(texts[at : at + 3]) for at in range(0, 9000, 3))
    thought = ([turns[at], turns[at + 1] | {"reasoning_content": texts[at + 2][:2000]}] for at in range(0, 24_000, 4))
    keyed = ([turn | {"id": str(at), "lang": "en"} for turn in turns[at : at + 4]] for at in range(0, 24_000, 4))
    for name, records, own in (
        ("tools", calls, tokenizer),
        ("reasoning", ({"messages": messages} for messages in thought), qwen_like("qwen3")[0]),
        ("extra keys", ({"messages": messages} for messages in keyed), tokenizer),
    ):
        ours = partial(build, bench, "chat", file := saved(bench, records), own, max_length=4096)
        yield from compared(bench, f"chat with {name}", ours, partial(stock, file, own), 3, None)

    ours = partial(build, bench, "chat", path, tokenizer, max_length=4096)
    yield from compared(bench, "chat", ours, stock, 4, (collators.CausalCollator(tokenizer), trainer.data_collator))

    lines = saved(bench, ({"text": text} for text in paragraphs(bench)[-8000:]))
    mixed = padloom.mix({"chat": ours(), "corpus": build(bench, "corpus", lines, tokenizer)}, [7, 3], size=4000)
    plain = mapped(
        bench,
        lines,
        lambda rows: dict.fromkeys(("input_ids", "labels"), tokenizer(rows["text"], truncation=True).input_ids),
    )
    theirs = datasets.interleave_datasets([stock().cast(plain.features), plain], [0.7, 0.3], seed=0).take(4000)
    times = bench.race(
        {
            "ours": epoch(mixed, collators.CausalCollator(tokenizer), 32),
            "stock": epoch(theirs, transformers.DataCollatorForSeq2Seq(tokenizer), 32),
        }
    )
    yield speedup("mix: epoch", times, "stock", at_least=10)


def tags(bench: Bench) -> Iterator[Result]:
    sentences, tokenizer = [text.split()[:80] for text in paragraphs(bench)[:24_000]], padloom.load_tokenizer(BERT)
    path = saved(
        bench, ({"tokens": words, "tags": ["B" if word.istitle() else "O" for word in words]} for words in sentences)
    )

    def aligned(rows: Any) -> Any:
        encoded, ids = tokenizer(rows["tokens"], truncation=True, is_split_into_words=True), {"O": 0, "B": 1}
        encoded["labels"] = []
        for number, own in enumerate(rows["tags"]):
            words = encoded.word_ids(number)
            encoded["labels"].append(
                [
                    -100 if word in (None, last) else ids[own[word]]
                    for last, word in zip([None, *words], words, strict=False)
                ]
            )
        return encoded

    pair = collators.TagCollator(tokenizer), transformers.DataCollatorForTokenClassification(tokenizer)
    yield from compared(
        bench, "tags", partial(build, bench, "tags", path, tokenizer), partial(mapped, bench, path, aligned), 4, pair
    )


def seq2seq(bench: Bench) -> Iterator[Result]:
    texts, tokenizer = paragraphs(bench), padloom.load_tokenizer("FacebookAI/roberta-base")  # BART has its vocabulary.
    path = saved(
        bench, ({"text": " ".join(texts[at : at + 5]), "target": texts[at + 5]} for at in range(0, len(texts) - 5, 6))
    )

    def encoded(rows: Any) -> Any:
        return tokenizer(rows["text"], text_target=rows["target"], truncation=True)

    pair = collators.Seq2SeqCollator(tokenizer), transformers.DataCollatorForSeq2Seq(tokenizer)
    yield from compared(
        bench,
        "seq2seq",
        partial(build, bench, "seq2seq", path, tokenizer),
        partial(mapped, bench, path, encoded),
        4,
        pair,
    )
