"""The private API of other libraries: it is used in a few known modules, and still does what we take it for."""

import ast
import importlib
import inspect
import re
import subprocess
import sys
from collections import Counter

import datasets
import lightning
import pytest
import torch
from accelerate import Accelerator
from datasets.distributed import split_dataset_by_node
from torch.utils.data import DataLoader
from transformers import AutoTokenizer, BertTokenizer, Trainer, TrainingArguments

from loading_scripts.tokens import private_api as tokens_api
from padloom import private_api
from padloom.fetch.joins import follow_joins
from padloom.probing import private_api as probing_api
from tests.families import tiny_model
from tests.helpers import ROOT

SOURCES = [path for name in ("collators", "loading_scripts", "padloom") for path in (ROOT / name).rglob("*.py")]
TREES = {path.relative_to(ROOT).as_posix(): ast.parse(path.read_bytes()) for path in SOURCES}
DOCUMENTED = {
    "_info",
    "_split_generators",
    "_generate_examples",
    "_generate_tables",
    "_replace",
    "_asdict",
    "_getframe",
}
DOCUMENTED |= {"_tokenize", "_convert_token_to_id", "_convert_id_to_token", "_init_weights"}
MODULES = [
    path.removesuffix(".py").removesuffix("/__init__").replace("/", ".") for path in TREES if "__main" not in path
]
HOOKS = (ROOT / "docs/development.md").read_text().partition("## Hooks")[2]


def is_private(name):
    return name[0] == "_" and name[-2:] != "__" and name not in DOCUMENTED


def foreign_uses(tree):
    """Private names that a module reads or sets, but that none of its own classes or functions has."""
    nodes = list(ast.walk(tree))
    own = {node.name for node in nodes if isinstance(node, ast.FunctionDef)}
    stored = [node for node in nodes if isinstance(getattr(node, "ctx", None), ast.Store)]
    own |= {node.id for node in stored if isinstance(node, ast.Name)}
    own |= {node.attr for node in stored if isinstance(node, ast.Attribute) and ast.unparse(node.value) == "self"}
    names = [node.attr for node in nodes if isinstance(node, ast.Attribute)]
    for node in (node for node in nodes if isinstance(node, ast.ImportFrom)):
        names += [*(node.module or "x").split("."), *(alias.name for alias in node.names)]
    return [name for name in names if is_private(name) and name not in own]


def patches(tree):
    """What a module assigns to in the things that it imports."""
    imports = [node for node in ast.walk(tree) if isinstance(node, ast.Import | ast.ImportFrom)]
    imported = {(alias.asname or alias.name).partition(".")[0] for node in imports for alias in node.names}
    targets = [n for n in ast.walk(tree) if isinstance(n, ast.Attribute) and isinstance(n.ctx, ast.Store)]
    targets += [n.args[0] for n in ast.walk(tree) if isinstance(n, ast.Call) and ast.unparse(n.func) == "setattr"]
    return [text for text in map(ast.unparse, targets) if text.partition(".")[0] in imported]


def test_the_searches_find_what_they_are_for():
    assert foreign_uses(ast.parse("rows._info2 = 1; x = rows._data; self._mine = self._mine")) == ["_info2", "_data"]
    tree = ast.parse("import a.b\nfrom c import d\na.b.f = 1; setattr(d, 'g', 2); own.h = 3")
    assert patches(tree) == ["a.b.f", "d"]


def test_no_other_module_reads_or_sets_a_private_name_that_is_not_ours():
    found = {path: foreign_uses(tree) for path, tree in TREES.items() if not path.endswith("private_api.py")}
    assert {path: names for path, names in found.items() if names} == {}


def test_each_patch_and_each_override_stands_in_the_table():
    assert [(path, target) for path, tree in TREES.items() for target in patches(tree)] == []
    wrapping = [path for path, tree in TREES.items() if re.search(r"\b(wrap|addaudithook)\(", ast.unparse(tree))]
    assert len(wrapping) == 3 and [path for path in wrapping if f"`{path}`" not in HOOKS] == []
    members = (member for name in MODULES for member in vars(importlib.import_module(name)).values())
    overrides = {
        name
        for kind in members
        if isinstance(kind, type) and kind.__module__ in MODULES
        for name, member in vars(kind).items()
        if is_private(name) and inspect.isfunction(member)
        if any(name in vars(base) for base in kind.__mro__ if base.__module__ not in MODULES)
    }
    listed = set(re.findall(r"Overrides `\w+\.(_\w+)`", HOOKS))
    assert overrides == listed


IMPORTING = """
import importlib, inspect, sys, csv, datasets, accelerate, torch, transformers.trainer, lightning.pytorch, distributed

def state():
    modules = {name: m for name, m in sys.modules.items() if name.partition(".")[0] in LIBRARIES}
    found = {(name, key): value for name, m in modules.items() for key, value in vars(m).items()}
    classes = {place: kind for place, kind in found.items() if type(kind) in (type, type(datasets.DatasetBuilder))}
    found |= {(*place, key): value for place, kind in classes.items() for key, value in vars(kind).items()}
    return {place: value for place, value in found.items() if inspect.isroutine(value) or place in classes}

LIBRARIES = "datasets accelerate transformers tokenizers pyarrow fsspec lightning builtins".split()
before, limit = state(), csv.field_size_limit()
for name in sys.argv[1:]:
    importlib.import_module(name)
after = state()
print([place for place in before if after.get(place) is not before[place]], limit == csv.field_size_limit())
"""


@pytest.mark.slow
def test_importing_changes_nothing_in_another_module():
    assert subprocess.check_output([sys.executable, "-c", IMPORTING, *MODULES], text=True) == "[] True\n"


def test_a_hook_whose_target_has_moved_raises(monkeypatch):
    monkeypatch.delattr(datasets.combine, "_concatenate_map_style_datasets")
    with pytest.raises(ImportError, match=r"needs datasets\.combine\._concatenate_map_style_datasets"):
        follow_joins.__wrapped__()


def test_imports_run_one_way():
    inner = ["core.arrays", "files", "tokens", "core", "fields", "pipeline"]
    layers = [
        *(f"loading_scripts.{name}" for name in inner),
        "loading_scripts",
        "padloom.probing",
        "collators",
        "padloom",
    ]

    def layer(name):
        return next((rank for rank, start in enumerate(layers) if name.startswith(start)), -1)

    imports = [(p, n.module) for p, tree in TREES.items() for n in ast.walk(tree) if isinstance(n, ast.ImportFrom)]
    backwards = [path for path, name in imports if layer(name) > layer(path.replace("/", "."))]
    assert sorted(backwards) == [
        "loading_scripts/core/builder.py",
        "loading_scripts/fields/records.py",
    ]  # They forward.


def test_no_class_name_is_defined_twice():
    names = Counter(node.name for tree in TREES.values() for node in tree.body if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == []


def test_the_command_starts_without_the_heavy_libraries():
    program = "import sys, padloom.cli; print({'datasets', 'torch', 'transformers'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"


def test_datasets():
    rows = datasets.Dataset.from_dict({"a": [1, 2, 3], "b": ["x", "y", "z"]})
    chosen = rows.select([2, 0]).with_format("numpy", ["a"])
    assert private_api.formatting(chosen) == ("numpy", {}, ["a"], False)
    assert private_api.row_order(rows) is None and private_api.row_order(chosen).tolist() == [2, 0]
    assert private_api.one_column(chosen, [0], "b") == ["z"]
    assert private_api.fingerprint(rows) != private_api.fingerprint(chosen)
    assert private_api.features_from_yaml(private_api.features_as_yaml(rows.features)) == rows.features


def test_streams():
    stream = datasets.Dataset.from_dict({"a": [1, 2, 3]}).to_iterable_dataset()
    assert private_api.is_shuffled(stream.shuffle().map(dict)) and not private_api.is_shuffled(stream.map(dict))
    assert private_api.stream_format(stream.with_format("torch")) == "torch"
    assert private_api.is_split_by_node(split_dataset_by_node(stream, 0, 2))
    next(iter(stream))
    stream.load_state_dict(stream.state_dict())
    private_api.forget_loaded_state(stream)
    assert len(list(stream)) == 3


def test_accelerate_and_trainer():
    trainer = Trainer(tiny_model("bert", "MaskedLM"), TrainingArguments("out"))
    assert {"input_ids", "label"} <= set(private_api.columns_kept_by(trainer))
    assert private_api.prepared_inputs(trainer, {"a": torch.ones(1)}) == {"a": 1}
    loader = Accelerator().prepare(DataLoader(range(2)))
    assert private_api.accelerate_runs()
    assert [private_api.active_loader() is loader for _ in loader] == [True, True]


def test_lightning():
    loop = lightning.Trainer(accelerator="cpu", barebones=True).fit_loop
    private_api.set_restarting(loop, True)
    assert loop.restarting and loop.epoch_loop.restarting


@pytest.mark.parametrize("flash", [False, True])
def test_models(flash):
    model = tiny_model("llama")
    model.config._attn_implementation = "flash_attention_2" if flash else "sdpa"
    assert probing_api.uses_flash(model) is flash
    assert "inv_freq" in probing_api.buffer_slots(model.model.rotary_emb)


def test_tokenizers(tiny, bert):
    class Shouting(BertTokenizer):
        def _encode_plus(self, *args, **kwargs): ...

    assert tokens_api.is_only_its_backend(tiny) and not tokens_api.is_only_its_backend(Shouting())
    copied = tokens_api.private_copy(tiny)
    tokens_api.set_backend(copied, bert.backend_tokenizer)
    assert len(copied) == len(bert) > len(tiny)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["FacebookAI/xlm-roberta-base", "google-t5/t5-small"])
def test_a_copy_that_shares_its_model_is_equal_and_apart(name):
    tokenizer = AutoTokenizer.from_pretrained(name)
    tokenizer.add_tokens(["lampshade"])
    copied, before = tokens_api.private_copy(tokenizer), tokenizer.backend_tokenizer.to_str()
    tokenizer.add_tokens(["kettledrum"])
    tokenizer.backend_tokenizer.pre_tokenizer[1].prepend_scheme = "never"
    assert [copied.backend_tokenizer.to_str() == before, tokenizer.backend_tokenizer.to_str() == before] == [
        True,
        False,
    ]
