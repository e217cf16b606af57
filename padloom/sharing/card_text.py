"""What a card tells its reader. Users' text stands only in code blocks."""

import json
from collections.abc import Iterator, Mapping

from loading_scripts.files.errors import printable
from padloom.sharing.manifest import MANIFEST, TOKENIZER, Manifest

MOST_NAMES = 200
MOST_CONFIGS = 10
LONGEST_FACT = 500


def card_text(manifests: Mapping[str, Manifest], source: str, license: object) -> str:
    shown = list(manifests.items())[:MOST_CONFIGS]
    sections = [section for name, manifest in shown for section in _sections(manifest, source, name)]
    if len(manifests) > len(shown):
        sections.append(f"Only the first {MOST_CONFIGS} configs are described. The metadata lists all.\n")
    for key in ("description", "homepage", "license", "citation"):
        if texts := dict.fromkeys(manifest.about[key] for _, manifest in shown if key in manifest.about):
            lines = [line for text in texts for line in text.strip().splitlines()]
            sections.append(f"### The source's {key.replace('license', 'licence')}\n\n{code_block(lines)}")
    return "\n".join(sections + ([f"### Licence\n\n{code_block([_literal(license)])}"] if license else []))


def _sections(manifest: Manifest, source: str, config: str) -> Iterator[str]:
    report, unit = manifest.load_report(), manifest.length_unit
    title = f"`{report.format}` rows" if report and report.format else "Rows"
    yield (
        f"## {title}\n\nMade with padloom, in format version {manifest.format_version}. "
        f"`{manifest.folder}/{MANIFEST}` has the details.\n"
    )
    table = [["Split", "Rows", f"Fewest {unit}", "Mean", "Most"], ["---"] * 5]
    for name, split in manifest.splits.items():
        mean = f"{split.total_length / split.rows:.1f}"
        table.append([f"`{name}`", f"{split.rows:,}", str(split.shortest), mean, str(split.longest)])
    yield "".join(f"| {' | '.join(row if unit else row[:2])} |\n" for row in table)
    yield f"### Use\n\n{code_block(_usage(manifest, source, config), 'python')}"
    for load in report.sources or [report] if report else ():
        facts = [f"{name} = {_brief(value)}" for name, value in load.options.items() if value is not None]
        facts += [f"{name}: {count:,} {what}" for name, s in load.splits.items() for what, count in s.losses.items()]
        yield f"### Options, and what was cut or left out\n\n{code_block(facts)}"
    classes = [
        f"{column} {rank} = {_brief(name)}"
        for column, names in manifest.class_names.items()
        for rank, name in enumerate(names[:MOST_NAMES])
    ]
    if any(len(names) > MOST_NAMES for names in manifest.class_names.values()):
        classes.append(f"Only the first {MOST_NAMES} are shown. The features hold all.")
    if classes:
        yield f"### Classes\n\n{code_block(classes)}"


def _usage(manifest: Manifest, source: str, config: str) -> list[str]:
    place = _literal(source) + ("" if config == "default" else f", {_literal(config)}")
    lines = ["import padloom", "", f"ds = padloom.load_dataset({place})  # Or datasets.load_dataset."]
    if manifest.collator:
        (module, _, name), options = manifest.collator[0].rpartition(":"), manifest.collator[1]
        has_tokenizer = any(file.startswith(TOKENIZER) for file in manifest.files)
        tokenizer = "padloom.tokenizer_of(ds)" if has_tokenizer else "tokenizer"
        arguments = [tokenizer] * manifest.has_ids + [f"{key}={value!r}" for key, value in options.items()]
        arguments += ["model=model"] if manifest.is_packed else []
        lines.insert(1, f"from {module or 'collators'} import {name}")
        where = f"It is also in {manifest.folder}/{TOKENIZER}." if has_tokenizer else "The one that made the rows."
        lines.append(f"collator = {name}({', '.join(arguments)})" + (f"  # {where}" if arguments else ""))
        lines.append(f"batch = collator([ds[{_literal(next(iter(manifest.splits)))}][0]])")
    return lines


def _brief(value: object) -> str:
    text = _literal(value)
    return text if len(text) <= LONGEST_FACT else f"{text[:LONGEST_FACT]}..."


def _literal(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def code_block(lines: list[str], language: str = "text") -> str:
    """Users' text never stands at the start of a line in a way that could end the block, or padloom's part."""
    escaped = "".join(f"{' ' * line.startswith('<') + printable(line).lstrip('` ')}\n" for line in lines)
    return f"```{language}\n{escaped}```\n"
