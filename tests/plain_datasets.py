"""Loads datasets in a process in which padloom cannot be imported."""

import json
import subprocess

PROGRAM = """
import importlib.util, json, sys, datasets
assert not any(map(importlib.util.find_spec, ["padloom", "loading_scripts", "collators"]))
datasets.config.USE_PARQUET_EXPORT = False  # It would ask the live Hub's dataset viewer.
loads = [datasets.load_dataset(source) for source in sys.argv[1:]]
print(json.dumps([{
    name: [split.to_list(), str(split.features.type), {k: getattr(f, "names", None) for k, f in split.features.items()}]
    for name, split in splits.items()
} for splits in loads]))
"""
PACKAGES = "import os, sys; print(os.pathsep.join(path for path in sys.path if path.endswith('site-packages')))"


def load_without_padloom(python, sources, environment):
    """Without `site`, the hook of our editable install is not run, and only the real packages are found."""
    packages = subprocess.check_output([python, "-c", PACKAGES], text=True).strip()
    command = [python, "-S", "-P", "-c", PROGRAM, *sources]
    return json.loads(subprocess.check_output(command, env={**environment, "PYTHONPATH": packages}))


def as_published(splits):
    """What that must give: an unlabelled split has a null `label`."""
    features = max((split.features for split in splits.values()), key=len)
    names = {key: getattr(feature, "names", None) for key, feature in features.items()}
    return {
        name: [[dict.fromkeys(features) | row for row in split], str(features.type), names]
        for name, split in splits.items()
    }
