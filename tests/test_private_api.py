"""The private API of other libraries: it is used in a few known modules, and still does what we take it for."""

import ast
import subprocess
import sys

import datasets
import lightning
import pytest
import torch
from accelerate import Accelerator
from datasets.distributed import split_dataset_by_node
from torch.utils.data import DataLoader
from transformers import AutoTokenizer, BertTokenizer, Trainer, TrainingArguments

from loading_scripts.core.builder import FileBuilder
from loading_scripts.tokens import private_api as tokens_api
from padloom import private_api
from padloom.probing import private_api as probing_api
from tests.families import tiny_model
from tests.helpers import ROOT

SOURCES = [path for name in ("collators", "loading_scripts", "padloom") for path in (ROOT / name).rglob("*.py")]
TREES = {path.relative_to(ROOT).as_posix(): ast.parse(path.read_bytes()) for path in SOURCES}
DOCUMENTED = {"_info", "_replace", "_asdict", "_getframe"}


def test_no_other_module_uses_a_private_name_that_is_not_ours():
    found = []
    for path, tree in TREES.items():
        nodes = list(ast.walk(tree))
        own = {node.name for node in nodes if isinstance(node, ast.FunctionDef)} | DOCUMENTED
        own |= {
            getattr(n, "attr", None) or n.id
            for n in nodes
            if isinstance(getattr(n, "ctx", None), ast.Store) and hasattr(n, "attr") + hasattr(n, "id")
        }
        names = [node.attr for node in nodes if isinstance(node, ast.Attribute)]
        names += [part for node in nodes if isinstance(node, ast.ImportFrom) for part in (node.module or "").split(".")]
        if not path.endswith(("private_api.py", "core/builder.py")):
            found += [(path, name) for name in names if name[0] == "_" and name[-2:] != "__" and name not in own]
    assert found == []


def test_imports_run_one_way():
    layers = [
        "loading_scripts.files",
        "loading_scripts.core",
        "loading_scripts.fields",
        "loading_scripts",
        "collators",
        "padloom",
    ]

    def layer(name):
        return next((rank for rank, start in enumerate(layers) if name.startswith(start)), -1)

    imports = [(p, n.module) for p, tree in TREES.items() for n in ast.walk(tree) if isinstance(n, ast.ImportFrom)]
    assert [(path, name) for path, name in imports if layer(name) > layer(path.replace("/", "."))] == []


def test_the_command_starts_without_the_heavy_libraries():
    program = "import sys, padloom.cli; print({'datasets', 'torch', 'transformers'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"


def test_the_builder_methods_that_we_override_exist():
    ours = [name for name, member in vars(FileBuilder).items() if name[0] == "_" and callable(member)]
    stock = (datasets.ArrowBasedBuilder, datasets.GeneratorBasedBuilder)
    assert len(ours) > 10
    assert [name for name in ours if not any(hasattr(kind, name) for kind in stock)] == []


def test_datasets():
    rows = datasets.Dataset.from_dict({"a": [1, 2, 3], "b": ["x", "y", "z"]})
    chosen = rows.select([2, 0]).with_format("numpy", ["a"])
    assert private_api.formatting(chosen) == ("numpy", {}, ["a"], False)
    assert private_api.row_order(rows) is None and private_api.row_order(chosen).tolist() == [2, 0]
    assert private_api.one_column(chosen, [0], "b") == ["z"]
    assert private_api.fingerprint(rows) != private_api.fingerprint(chosen)
    assert private_api.features_from_yaml(private_api.features_as_yaml(rows.features)) == rows.features
    assert all(callable(getattr(datasets.combine, name)) for name in private_api.JOINS)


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
