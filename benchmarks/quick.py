"""One row of each kind."""

from collections.abc import Iterator
from dataclasses import replace

from benchmarks import builds, language, pages, training, workloads
from benchmarks.harness import Bench, Result
from benchmarks.memory import growth
from benchmarks.sentence import SST
from benchmarks.texts import BERT


def run(bench: Bench) -> Iterator[Result]:
    bench = replace(bench, rounds=1)
    yield training.Pair(bench, workloads.sst(bench)).race("train", "stock", training.STEPS, at_least=1.9)
    yield builds.tokenized(bench, BERT, "BERT", at_least=7)
    yield builds.plain(bench, builds.short_texts(bench, builds.ROWS), "CSV", at_least=0.67)
    yield builds.stream(bench)
    yield from language.seq2seq(bench)
    yield next(pages.beside_parsing(bench))
    yield growth(bench, "sentence", *(bench.repeated(SST, times, header=True) for times in (50, 500)), tokenizer=BERT)
    yield builds.importing(bench)
