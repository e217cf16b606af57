"""However a file is cut into blocks, its lines are those that Python reads."""

import io
import random
from itertools import accumulate

import pytest
from fsspec.implementations.memory import MemoryFileSystem

from loading_scripts.files import line_blocks as module
from loading_scripts.files.data_files import DataFile, Shard
from loading_scripts.files.discovery import Finder
from loading_scripts.files.errors import FormatError
from loading_scripts.files.readers import ReaderOptions, open_reader
from tests.helpers import write


def shard(data, encoding=None):
    (file,) = Finder(None, (), encoding, {}).find(write("a.txt", data), None)["train"]
    return Shard(file)


@pytest.mark.parametrize(("written", "encoding"), [("utf-8", None), ("utf-8-sig", None), ("utf-16", "utf-16")])
def test_blocks_and_single_lines_in_turn(written, encoding, monkeypatch):
    rng = random.Random(0)
    for _ in range(200):
        text = "".join(rng.choices(["a", "é", "😀", "\n", "\r", "\r\n", "\u2028", "\x0b"], k=rng.randrange(1, 40)))
        monkeypatch.setattr(module, "BLOCK_SIZE", rng.randrange(3, 12))
        lines = []
        with module.line_blocks(shard(text.encode(written), encoding)) as blocks:
            for data in blocks:
                lines += io.StringIO(data.decode(), newline="")
                lines += [line for _, line in zip(range(rng.randrange(3)), blocks.lines(), strict=False)]
        assert lines == list(io.StringIO(text, newline=""))


@pytest.mark.parametrize("bad", [b"\xe9", b"\xed\xa0\x80", b"\xc0\xaf", b"\xf0\x9f"])
def test_bytes_that_are_no_text_are_placed(bad):
    data = b"some words\n" * 200_000 + b"caf" + bad
    with (
        pytest.raises(FormatError, match=r"a.txt:200001: byte 0x.. is not valid UTF-8"),
        module.line_blocks(shard(data)) as blocks,
    ):
        list(blocks)


@pytest.mark.parametrize("mark", ["", "\ufeff"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_a_csv_file_is_cut_only_between_records(mark, end, monkeypatch):
    rng, texts = random.Random(0), ["é", '"a,b"', '"a ""b"""', "c", "d", "e", f'"f{end}g,1{end}"']
    monkeypatch.setattr(module, "BLOCK_SIZE", 40)
    lines = [f"{mark}text,label{end}", *(f"{rng.choice(texts)},{n}{end}" for n in range(300))]
    file, starts = shard("".join(lines).encode()).file, list(accumulate(len(line.encode()) for line in lines))[:-1]
    reader = open_reader(file, ["text", "label"], ReaderOptions())
    assert reader.cuts(file, 1) == starts
    assert reader.cuts(file, 1200) == [
        first := min(s for s in starts if s >= 1200),
        min(s for s in starts if s >= first + 1200),
    ]


def test_arrow_gets_no_memory_of_pythons():
    data = bytearray(b"a,b\n")
    copy = module.in_arrow_memory(data)
    data.clear()  # It could not be resized if Arrow still had it.
    assert copy.to_pybytes() == b"a,b\n"


def test_a_file_in_memory_is_cut_between_records_too():
    (fs := MemoryFileSystem()).pipe("/cuts.csv", b"text,label\n" + b"abc,1\n" * 400)
    file = DataFile(fs, "/cuts.csv", "cuts.csv")
    assert open_reader(file, ["text"], ReaderOptions()).cuts(file, 1000) == [1001, 2003]
