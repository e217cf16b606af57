"""`padloom train`, `predict` and `evaluate`."""

import json
import shlex
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

import padloom
from loading_scripts.files.errors import printable
from padloom.cli.errors import plain_errors
from padloom.cli.flags import Pairs, ToLoad, TrainingFlags, parse_pairs

Model = Annotated[str, typer.Argument(help="A model's folder, or its id on the Hub.")]
Files = Annotated[list[str] | None, typer.Argument(help="Files, globs, folders or URLs.", show_default=False)]
HubId = Annotated[str | None, typer.Option("--records", help="The id of a dataset on the Hub, in place of files.")]
FormatName = Annotated[
    str | None, typer.Option("--format", help="Load the files with this format instead of the model's own.")
]
BatchSize = Annotated[int | None, typer.Option(min=1, help="The maximum number of rows in a batch.")]


def train(
    source: ToLoad,
    output: Annotated[Path, typer.Option(file_okay=False, help="The folder for the model.")],
    training: TrainingFlags,
    model: Annotated[
        str | None, typer.Option(help="The name or folder to start from. It also gives the tokenizer.")
    ] = None,
    task: Annotated[
        str | None, typer.Option(help="The task. By default, the first one that the rows have labels for.")
    ] = None,
    lora: Annotated[bool, typer.Option("--lora", help="Train an adapter, and merge it at the end.")] = False,
    class_weights: Annotated[
        str | None, typer.Option(help="With balanced, each class has the same total weight in the loss.")
    ] = None,
    argument: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=VALUE", help="A training argument with no flag, such as DPO's beta. Repeatable."),
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace a model that is in the folder.")] = False,
) -> None:
    """Train a model on your files, and save it with a recipe for padloom predict. The same command resumes a run."""
    with plain_errors():
        from padloom.training.run import refuse_output, run

        arguments = source.format.for_training(source.arguments) if source.format else source.arguments
        output = output.expanduser()
        refuse_output(output, overwrite=overwrite)
        options = {"task": task, "lora": lora, "class_weights": class_weights} | training | parse_pairs(argument)
        options |= {"seed": arguments["seed"]} if "seed" in arguments else {}
        if source.format and not source.format.takes_tokenizer(arguments["name"]):
            options["tokenizer"] = arguments.pop("tokenizer", None)
        elif source.format and model:
            arguments.setdefault("tokenizer", model)
        elif source.format and source.format.name != "sentiment":
            raise ValueError("Name the model to start from with --model, such as distilbert/distilbert-base-uncased.")
        if (arguments.get("group_key") or arguments.get("stratify")) and "fold" not in arguments:
            arguments.setdefault("split_ratios", "9/1")
        results = run(padloom.load_dataset(source.path, **arguments), model, output, overwrite=overwrite, **options)
    if results is not None:
        line = printable(f"padloom predict {shlex.quote(str(output))} FILE --output predictions.csv")
        typer.echo(f"\n{results}\n\nThe model is saved. For its answers on a new file, run:\n{line}")


def predict(
    model: Model,
    files: Files = None,
    output: Annotated[
        Path | None, typer.Option(help="A .csv, .xlsx, .jsonl or .parquet file. By default, JSON Lines are printed.")
    ] = None,
    records: HubId = None,
    format: FormatName = None,
    probabilities: Annotated[bool, typer.Option("--probabilities", help="Add a column for each class.")] = False,
    max_new_tokens: Annotated[int | None, typer.Option(min=1, help="The maximum number of tokens to generate.")] = None,
    batch_size: BatchSize = None,
    option: Pairs = None,
) -> None:
    """Write a saved model's answer beside each record."""
    options = parse_pairs(option) | _given(format=format, probabilities=probabilities, max_new_tokens=max_new_tokens)
    with plain_errors():
        found = padloom.predict(model, files or None, records=records, output=output, batch_size=batch_size, **options)
    if output:
        typer.echo(printable(f"Wrote {len(found):,} {'row' if len(found) == 1 else 'rows'} to {output}"))
        return
    from padloom.predicting.writing import json_lines

    sys.stdout.writelines(json_lines(found, ensure_ascii=True))


def evaluate(
    model: Model,
    files: Files = None,
    records: HubId = None,
    format: FormatName = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, for scripts.")] = False,
    batch_size: BatchSize = None,
    option: Pairs = None,
) -> None:
    """Show a saved model's metrics on labelled records."""
    with plain_errors():
        results = padloom.evaluate(
            model, files or None, records=records, **parse_pairs(option), **_given(format=format, batch_size=batch_size)
        )
    typer.echo(json.dumps(results) if as_json else str(results))


def _given(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value}
