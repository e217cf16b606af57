"""Turns someone's loading script into an export, which every release of `datasets` loads without it."""

from typing import Any

from padloom.loading import load_dataset
from padloom.scripts.building import Script
from padloom.sharing.folder import export


def convert_script(
    path: str, name: str | None, output: str, *, license: str | None, replace: bool, **options: Any
) -> dict[str, dict[str, int]]:
    """Export the config that is named, or else all. It returns the rows in each split of each."""
    script, rows = Script(path, options.get("cache_dir")), {}
    names = [name] if name else script.config_names
    for config in names or (None,):
        dataset = load_dataset(path, config, **options)
        is_default = config is not None and config == script.builder_class.DEFAULT_CONFIG_NAME
        export(
            dataset, output, license=license, config_name=config or "default", set_default=is_default, replace=replace
        )
        rows[config or "default"] = dataset.num_rows
    return rows
