"""The real Hub client against the stand-in. It reads its endpoint on import, so it runs in a process of its own."""

import json
import subprocess
import sys

import pytest

from padloom.formats import BUILDERS
from tests.helpers import ROOT, sample
from tests.hub import Repo, stand_in_hub
from tests.plain_datasets import as_published, load_without_padloom

CLIENT = """
import json, sys, time, datasets, padloom
from tests.helpers import rows_of, sample, sentences
from typer.testing import CliRunner
from padloom.cli import app

datasets.config.USE_PARQUET_EXPORT = False  # It would ask the live Hub's dataset viewer.
time.sleep = lambda seconds, sleep=time.sleep: sleep(min(seconds, 0.02))  # The client's pauses between tries.
answers, sys.stdout = sys.stdout, sys.stderr

def word(text):
    return sentences("a.csv", f"sentence,label\\n{text},0\\n")

def command(*arguments):
    result = CliRunner().invoke(app, arguments)
    return result.exit_code, result.output

for line in sys.stdin:
    try:
        answer = eval(line)
    except Exception as error:
        answer = f"{type(error).__name__}: {error}"
    print(json.dumps(answer, default=str), file=answers, flush=True)
"""


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    with stand_in_hub(home) as server:
        server.environment.pop("HF_DATASETS_CACHE", None)
        environment = server.environment | {"PYTHONPATH": str(ROOT)}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
        with subprocess.Popen([sys.executable, "-c", CLIENT], cwd=home, env=environment, **pipes) as client:

            def ask(expression):
                client.stdin.write(expression + "\n")
                return json.loads(client.stdout.readline())

            server.ask = ask
            yield server


def texts(hub, repo):
    return hub.ask(f"list(padloom.load_dataset({repo!r}, split='train')['sentence'])")


@pytest.mark.parametrize("release", ["current", "3.6"])
def test_each_format_goes_up_in_one_private_commit_and_plain_datasets_loads_it(hub, release, request, tmp_path):
    python = sys.executable if release == "current" else request.getfixturevalue("python3")
    for name in BUILDERS:
        assert hub.ask(f"padloom.publish(sample({name!r}), '{name}-{release}')") == f"me/{name}-{release}"
        assert (hub.repos[f"me/{name}-{release}"].commits, hub.repos[f"me/{name}-{release}"].private) == (1, True)
    environment = hub.environment | {"HF_HOME": str(tmp_path)}
    loaded = load_without_padloom(python, [f"me/{name}-{release}" for name in BUILDERS], environment)
    assert loaded == [as_published(sample(name)) for name in BUILDERS]


@pytest.mark.parametrize("streaming", [False, True])
def test_padloom_gets_its_record_back_from_the_hub(hub, streaming):
    hub.ask("padloom.publish(sample('sentence'), 'me/back')")
    load = f"(back := padloom.load_dataset('me/back', streaming={streaming}))"
    assert hub.ask(f"rows_of{load} == rows_of(sample('sentence'))") is True
    assert hub.ask("[padloom.report(back).format, padloom.tokenizer_of(back).tokenize('lamp')]") == [
        "sentence",
        ["lamp"],
    ]
    assert b'padloom.load_dataset("me/back")' in hub.repos["me/back"].files["README.md"]


@pytest.mark.parametrize("name", BUILDERS)
def test_the_stock_push_works(hub, name):
    assert "/commit/" in hub.ask(f"sample({name!r}).push_to_hub('me/stock-{name}')")
    assert hub.ask(f"rows_of(padloom.load_dataset('me/stock-{name}')) == rows_of(sample({name!r}))") is True
    assert "data that padloom did not write" in hub.ask(f"padloom.publish(word('a'), 'me/stock-{name}', private=False)")


def test_a_public_repository_needs_consent_and_keeps_its_other_files(hub):
    repo = hub.repos["me/open"] = Repo(False, {"notes.txt": b"mine", "data/a.csv": b"mine", "README.md": b"# Mine\n"})
    assert "me/open is public" in hub.ask("padloom.publish(word('old'), 'me/open')")
    assert "me/open is public" in hub.ask("padloom.publish(word('old'), 'me/open', private=None)")
    assert repo.commits == 0
    for text in ("old", "new"):
        hub.ask(f"padloom.publish(word({text!r}), 'me/open', private=False)")
        assert texts(hub, "me/open") == [text]
    assert repo.files["notes.txt"] == repo.files["data/a.csv"] == b"mine" and b"# Mine" in repo.files["README.md"]
    assert sum(path.endswith(".parquet") for path in repo.files) == 1


def test_faults_leave_the_version_before(hub, monkeypatch):
    hub.ask("padloom.publish(word('old'), 'me/faults')")
    before = dict(hub.repos["me/faults"].files)
    refused = hub.ask("padloom.publish(word('new'), 'me/faults', token='hf_wrong')")
    assert "401" in refused and "hf_wrong" not in refused
    for fault, value, sign in (("cuts_uploads", True, "Error while uploading"), ("busy_for", 1000, "429")):
        with monkeypatch.context() as patch:
            patch.setattr(hub, fault, value)
            assert sign in hub.ask("padloom.publish(word('new'), 'me/faults')")
    assert hub.repos["me/faults"].files == before and texts(hub, "me/faults") == ["old"]

    hub.busy_for = 2
    hub.ask("padloom.publish(word('new'), 'me/faults')")
    assert (texts(hub, "me/faults"), hub.repos["me/faults"].commits) == (["new"], 2)


def test_the_command_publishes_an_export(hub):
    hub.ask("padloom.export(word('sent'), 'folder', license='mit')")
    code, output = hub.ask("command('publish', 'folder', 'me/command', '--public')")
    assert code == 0 and "Published me/command\n" in output
    assert texts(hub, "me/command") == ["sent"]
    assert b"license: mit" in hub.repos["me/command"].files["README.md"] and not hub.repos["me/command"].private
    code, output = hub.ask("command('publish', 'folder', 'me/command')")
    assert code == 1 and output.startswith("Error: me/command is public")
