"""Trains, predicts and resumes in every way, and writes down the rows that this process's model was given.

Run it by itself or under torchrun, in a folder that `write_data` has filled. One job does it all, as the imports take
longer than the work. Each row is told by a hash of its unpadded input.
"""

import json
import os
import zlib
from itertools import islice
from pathlib import Path

import lightning
import pyarrow as pa
import pyarrow.parquet as pq
import torch
from datasets.distributed import split_dataset_by_node
from lightning.pytorch.callbacks import ModelCheckpoint
from torch import nn
from transformers import Trainer, TrainingArguments

import padloom
from collators import LeftToRightCollator
from padloom.batching.collating import collator_for
from padloom.demo import SAMPLES
from padloom.lightning import DataModule
from tests.helpers import run_rank, write

RANK, RANKS = int(os.getenv("RANK", 0)), int(os.getenv("WORLD_SIZE", 1))
TINY = str(SAMPLES / "tokenizer")
FILES = {"train": [17, 2, 4], "test": [8, 1]}
"""The rows of each file: uneven shards, and 9 rows to predict."""
FORMATS = {
    "hbert": {"name": "html", "tokenizer": TINY, "max_seq_len": 64},
    "sentence": {"tokenizer": TINY},
    "sentiment": {},
    "vectors": {},
    "articles": {"tokenizer": TINY},
}
BATCH = 2


def write_data():
    number = 0
    for split, sizes in FILES.items():
        for part, size in enumerate(sizes):
            numbers, number = range(number, number + size), number + size
            texts = [f"{n} {'lamp ' * (n * 5 % 7)}" for n in numbers]
            write(f"text/{split}-{part}.csv", "sentence,label\n" + "".join(f"{text},1\n" for text in texts))
            pages = [json.dumps({"html": f"<p>{text}" * (1 + len(text) % 3)}) for text in texts]
            write(f"hbert/{split}-{part}.jsonl", "\n".join(pages))
            for side in ("input", "output"):
                write(f"vectors/{split}-{part}-{side}", "\n".join(repr([[n, 1]] * (1 + n % 4)) for n in numbers))
            Path(f"articles/topic=a/label={split}").mkdir(parents=True, exist_ok=True)
            pq.write_table(pa.table({"paragraph": texts}), f"articles/topic=a/label={split}/{part}.parquet")


def arguments_of(name):
    if name == "vectors":
        return {"data_files": {split: f"vectors/{split}-*" for split in FILES}}
    return {"data_dir": "text" if name.startswith("sent") else name} | FORMATS[name]


def load(name, streaming=False):
    return padloom.load_dataset(name, streaming=streaming, **arguments_of(name))


def identity(values):
    return zlib.crc32(repr([float(value) for value in values]).encode())


class Recorder(nn.Module):
    """Takes any format's batch. Its outputs are the identities of its rows."""

    def __init__(self):
        super().__init__()
        self.weight, self.seen = nn.Parameter(torch.ones(())), []

    def forward(self, **batch):
        if "token_input_ids" in batch:
            ids = torch.where(batch["token_labels"] == -100, batch["token_input_ids"], batch["token_labels"])
        else:
            ids = batch.get("input_ids", batch.get("encoder_input_ids"))
        mask = batch.get("attention_mask", batch.get("encoder_attention_mask"))
        rows = [row[real == 1].flatten().tolist() for row, real in zip(ids, mask, strict=True)]
        if self.training:
            self.seen.append(rows if "reset_mask" in batch else list(map(identity, rows)))
        loss = self.weight**2 / batch.get("num_items_in_batch", 1)
        return {"loss": loss, "logits": torch.tensor(list(map(identity, rows)))}


class Lit(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.model = Recorder()

    def training_step(self, batch):
        return self.model(**batch)["loss"]

    def predict_step(self, batch):
        return self.model(**batch)["logits"].tolist()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.01)


def source(kind):
    """A training set, a test set and a collator."""
    name, _, way = kind.partition(" ")
    if name == "lanes":
        lanes = padloom.Lanes(load("sentiment")["train"], BATCH, seq_length=24 // RANKS, samples_per_shard=1)
        return lanes, None, LeftToRightCollator("bytes")
    splits = load(name, streaming=way == "streamed")
    return splits["train"], splits["test"], collator_for(splits["train"])


def with_loaders(kind, resume):
    def run(stop=None, state=None):
        train, test, _ = source(kind)
        loaders = padloom.make_loaders({"train": train} | ({"test": test} if test else {}), BATCH, shard_eval=True)
        recorder, loader = Recorder(), loaders["train"]
        model = nn.parallel.DistributedDataParallel(recorder) if RANKS > 1 else recorder
        if state:
            loader.load_state_dict(state)
        for batch in islice((batch for _ in range(loader.epoch, 2) for batch in loader), stop):
            model(**batch)["loss"].backward()
        predicted = [n for batch in loaders.get("test", ()) for n in recorder.eval()(**batch)["logits"].tolist()]
        return {"seen": recorder.seen, "predicted": predicted}, json.loads(json.dumps(loader.state_dict()))

    result, _ = run()
    stops = stops_in(result) if resume else []
    return result | {"resumed": {stop: run(state=run(stop)[1])[0]["seen"] for stop in stops}}


def stops_in(result):
    """Within the first pass, at its end, and within the second."""
    half = len(result["seen"]) // 2
    return [2, half, half + 2]


def with_lightning(kind, resume):
    name, _, way = kind.partition(" ")
    arguments = arguments_of("sentiment" if name == "lanes" else name)
    own = {key: arguments.pop(key, None) for key in ("name", "data_dir", "data_files", "tokenizer")}
    lanes = {"seq_length": 24 // RANKS, "samples_per_shard": 1} if name == "lanes" else None
    folder = f"lightning/{kind}"

    def run(checkpoint=None):
        options = arguments | {"streaming": way == "streamed"}
        data = DataModule("sentiment" if lanes else name, **own, options=options, batch_size=BATCH, lanes=lanes)
        every = int(resume and not checkpoint)
        saving = [
            ModelCheckpoint(folder, "{step}", save_top_k=-1, every_n_train_steps=every),
            ModelCheckpoint(
                f"{folder}/epochs", "{step}", save_top_k=-1, every_n_epochs=every, save_on_train_epoch_end=True
            ),
        ]
        quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
        quiet["enable_checkpointing"] = bool(every)
        model = Lit()
        trainer = lightning.Trainer(
            accelerator="cpu", devices=RANKS, max_epochs=2, callbacks=saving if every else [], **quiet
        )
        trainer.fit(model, data, ckpt_path=checkpoint)
        predicted = [] if lanes or checkpoint else [n for batch in trainer.predict(model, data) for n in batch]
        return {"seen": model.model.seen, "predicted": predicted}

    result = run()
    stops = stops_in(result) if resume else []
    resumed = {stop: run(f"{folder}/step={stop}.ckpt")["seen"] for stop in stops}
    if resume:  # The same place, as saved at the epoch's end. As a key, a space in front keeps the two apart.
        resumed[f" {stops[1]}"] = run(f"{folder}/epochs/step={stops[1]}.ckpt")["seen"]
    return result | {"resumed": resumed}


def make_trainer(kind, train=None, **settings):
    own_train, test, collator = source(kind)
    if "streamed" in kind:
        documented = {"dispatch_batches": False} if RANKS > 1 else {}
        settings = {"max_steps": 2 * -(-23 // (BATCH * RANKS)), "accelerator_config": documented} | settings
    sizes = {"per_device_train_batch_size": BATCH, "per_device_eval_batch_size": BATCH, "num_train_epochs": 2}
    fixed = {"use_cpu": True, "remove_unused_columns": False, "disable_tqdm": True, "save_strategy": "no"}
    arguments = TrainingArguments(f"trainer/{kind}", **sizes | fixed | settings)
    return Trainer(Recorder(), arguments, collator, own_train if train is None else train), test


def with_trainer(kind, resume):
    trainer, test = make_trainer(kind, **({"save_strategy": "steps", "save_steps": 1} if resume else {}))
    problems = [problem.kind for problem in padloom.check(trainer)]
    trainer.train()
    predicted = trainer.predict(test).predictions if test else None
    predicted = predicted[-1] if isinstance(predicted, tuple) else predicted
    result = {"seen": trainer.model.seen, "predicted": predicted.tolist() if test else [], "problems": problems}
    result["resumed"] = {}
    for stop in stops_in(result) if resume else []:
        again, _ = make_trainer(kind)
        again.train(f"trainer/{kind}/checkpoint-{stop}")
        result["resumed"][stop] = again.model.seen
    return result


def traps():
    """What `check` says of the stock traps."""
    stream, cached = source("sentence streamed")[0], source("sentence cached")[0]
    made = {
        "dispatched": make_trainer("sentence streamed", accelerator_config={}),
        "split stream": make_trainer("sentence streamed", split_dataset_by_node(stream, RANK, RANKS)),
        "split cache": make_trainer("sentence cached", split_dataset_by_node(cached, RANK, RANKS)),
        "stock stream": make_trainer("sentence streamed", cached.to_iterable_dataset(num_shards=3)),
        "own lanes": make_trainer("lanes", padloom.Lanes(load("sentiment")["train"], BATCH, rank=RANK)),
    }
    return {name: [problem.kind for problem in padloom.check(trainer)] for name, (trainer, _) in made.items()}


KINDS = [*(f"{name} {way}" for name in FORMATS for way in ("cached", "streamed")), "lanes"]
RESUMED = ["sentence cached", "sentence streamed", "lanes"]
LOOPS = {"loaders": with_loaders, "lightning": with_lightning, "trainer": with_trainer}


def main():
    if RANKS > 1:
        torch.distributed.init_process_group("gloo")
    # Trainer comes last: once Accelerate runs, lanes leave their division to it.
    kinds = KINDS if RANKS > 1 else RESUMED
    results = {f"{loop} {kind}": run(kind, kind in RESUMED) for loop, run in LOOPS.items() for kind in kinds}
    write(f"rank-{RANK}.json", json.dumps(results | {"traps": traps() if RANKS > 1 else {}}))
    if RANKS > 1:
        torch.distributed.barrier()


if __name__ == "__main__":
    run_rank(main)
