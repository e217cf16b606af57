"""`padloom train`: a run in an output folder, which ends in a model with its card."""

import json
import shlex
import shutil
from dataclasses import asdict
from pathlib import Path
from typing import Any

from datasets.fingerprint import Hasher
from transformers import TrainerCallback
from transformers.trainer_utils import get_last_checkpoint

from loading_scripts.files.given import is_hub_name
from padloom import private_api
from padloom.sharing.card_text import code_block
from padloom.training.making import make_trainer
from padloom.training.results import Results, results_of

RUN = ".padloom-run"
"""It lies in the folder of an unfinished run, and holds a digest of that run's data and arguments."""
MODEL_FILES = (
    "config.json",
    "adapter_*",
    "model*.safetensors*",
    "pytorch_model*",
    "generation_config.json",
    "chat_template.jinja",
    "tokenizer*.json",
    "special_tokens_map.json",
    "added_tokens.json",
)
HARMLESS = ("logging_", "save_", "eval_", "disable_tqdm", "report_to", "log_", "dataloader_", "resume_")
"""The arguments that a resumed run may change."""


def refuse_output(folder: Path, *, overwrite: bool) -> None:
    """Another process of this run may have begun to write there."""
    names = {path.name for path in folder.iterdir()} if folder.exists() else set()
    if names and not overwrite and (RUN not in names or "config.json" in names):
        what = "a finished model" if "config.json" in names else "other files"
        raise FileExistsError(f"{folder} holds {what}. Choose another --output, or pass --overwrite.")


class _NoLastCheckpoint(TrainerCallback):
    """The model itself is saved next."""

    def on_step_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        control.should_save = control.should_save and state.global_step < state.max_steps


def run(splits: Any, model: str | None, folder: Path, *, overwrite: bool, **options: Any) -> Results | None:
    """It gives the metrics in the main process, and `None` in all others."""
    keeps_checkpoints = any(name.startswith(("save_", "load_best")) for name in options)
    settings: dict[str, Any] = (
        options | {"output_dir": str(folder)} | ({} if keeps_checkpoints else {"save_total_limit": 1})
    )
    trainer = make_trainer(splits, model, **settings)
    if not keeps_checkpoints:
        trainer.add_callback(_NoLastCheckpoint)
    decisive = {name: value for name, value in options.items() if not name.startswith(HARMLESS)}
    key = Hasher.hash(
        [private_api.fingerprint(splits["train"]), model, sorted(decisive.items()), trainer.args.world_size]
    )
    is_same = (folder / RUN).exists() and (folder / RUN).read_text() == key
    last, is_main = get_last_checkpoint(folder) if folder.exists() else None, trainer.args.should_save
    if last and not is_same and not overwrite:
        raise FileExistsError(
            f"{folder} holds an unfinished run with other data or arguments. Repeat that command to resume it, "
            "choose another --output, or pass --overwrite."
        )
    trainer.accelerator.wait_for_everyone()
    if is_main:
        _remove_checkpoints(folder, keep=is_same or "resume_from_checkpoint" in options)
        folder.mkdir(parents=True, exist_ok=True)
        (folder / RUN).write_text(key)
    trainer.accelerator.wait_for_everyone()
    trainer.train(options.get("resume_from_checkpoint") or (get_last_checkpoint(folder) if is_same else None))
    results = Results() if trainer.eval_dataset is None else results_of(trainer, trainer.eval_dataset)

    if hasattr(trainer.model, "peft_config"):  # An ordinary model needs neither PEFT nor its base.
        trainer.model = trainer.model_wrapped = trainer.model.merge_and_unload()
    trainer.save_model(str(draft := folder / ".padloom-draft"))
    if not is_main:
        return None
    (draft / "training_args.bin").unlink(missing_ok=True)  # It is a pickle, with the paths of this machine.
    (draft / "README.md").write_text(_card(trainer, model, results, folder.absolute().name), encoding="utf-8")
    for path in [path for pattern in MODEL_FILES for path in folder.glob(pattern)]:
        path.unlink()
    for path in sorted(draft.iterdir(), key=lambda path: path.name == "config.json"):  # That one makes it a model.
        shutil.rmtree(folder / path.name, ignore_errors=True)
        path.replace(folder / path.name)
    draft.rmdir()
    _remove_checkpoints(folder, keep=keeps_checkpoints)
    (folder / RUN).unlink()
    return results


def _remove_checkpoints(folder: Path, *, keep: bool) -> None:
    """One that a killed run did not finish goes in any case."""
    for path in folder.glob("checkpoint-[0-9]*"):
        if not keep or not (path / "trainer_state.json").exists():
            shutil.rmtree(path)
    shutil.rmtree(folder / ".padloom-draft", ignore_errors=True)


def _card(trainer: Any, base: str | None, results: Results, name: str) -> str:
    """It has no sample of the data, and no path."""
    recipe, arguments = trainer.recipe, trainer.args
    lines = [
        "---",
        "library_name: transformers",
        "tags: [padloom]",
        *([f"base_model: {base}"] if is_hub_name(base) else []),
        "---",
    ]
    lines += ["", f"# A model for `{trainer.task.name}`", "", "Trained with padloom.", ""]
    lines += ["## Use", "", code_block([f"padloom predict {shlex.quote(name)} FILE --output predictions.csv"], "sh")]
    if results:
        lines += [
            "## Metrics",
            "",
            f"On {len(trainer.eval_dataset):,} validation rows.",
            "",
            code_block(str(results).splitlines()),
        ]
    names = (
        "learning_rate",
        "num_train_epochs",
        "train_batch_size",
        "gradient_accumulation_steps",
        "weight_decay",
        "seed",
    )
    facts = {"steps": trainer.state.global_step} | {name: getattr(arguments, name) for name in names}
    facts |= {key: value for key, value in asdict(recipe).items() if value} if recipe else {}
    return "\n".join(
        [
            *lines,
            "## Training",
            "",
            code_block([f"{k} = {json.dumps(v, ensure_ascii=False)[:2000]}" for k, v in facts.items()]),
        ]
    )
