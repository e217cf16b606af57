"""The real Hub client against the stand-in. It reads its endpoint on import, so it runs in a process of its own."""

import json
import subprocess
import sys

import pytest

from tests.helpers import FORMATS, ROOT, sample
from tests.hub import Repo, stand_in_hub
from tests.plain_datasets import as_published, load_without_padloom

pytestmark = pytest.mark.slow

CLIENT = """
import json, sys, time, datasets, padloom
from importlib import reload
from tests.helpers import rows_of, sample, sentences
from typer.testing import CliRunner
from padloom.cli import app

datasets.config.USE_PARQUET_EXPORT = False  # It would ask the live Hub's dataset viewer.
pauses = []
time.sleep = lambda seconds, sleep=time.sleep: pauses.append(seconds) or sleep(min(seconds, 0.02))
answers, sys.stdout = sys.stdout, sys.stderr

def word(text):
    return sentences("a.csv", f"sentence,label\\n{text},0\\n")

def edit(old, new, path="folder/README.md"):
    text = open(path).read()
    open(path, "w").write(text.replace(old, new, 1))

def in_shards(count):
    padloom.sharing.files.SHARD_BYTES, padloom.sharing.files.SHARDS_PER_FOLDER = 1, 40
    padloom.fetch.tables.MOST_ROWS = 1
    try:
        padloom.export(sentences("a.csv", "sentence,label\\n" + "".join(f"{n},0\\n" for n in range(count))), "shards")
    finally:
        reload(padloom.sharing.files), reload(padloom.fetch.tables)
    return padloom.publish("shards", "me/shards")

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
    for name in FORMATS:
        assert hub.ask(f"padloom.publish(sample({name!r}), '{name}-{release}')") == f"me/{name}-{release}"
        assert (len(hub.repos[f"me/{name}-{release}"].commits), hub.repos[f"me/{name}-{release}"].private) == (1, True)
    environment = hub.environment | {"HF_HOME": str(tmp_path)}
    loaded = load_without_padloom(python, [f"me/{name}-{release}" for name in FORMATS], environment)
    assert loaded == [as_published(sample(name)) for name in FORMATS]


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


@pytest.mark.parametrize("name", FORMATS)
def test_the_stock_push_works(hub, name):
    assert "/commit/" in hub.ask(f"sample({name!r}).push_to_hub('me/stock-{name}')")
    assert hub.repos[f"me/stock-{name}"].private
    assert hub.ask(f"rows_of(padloom.load_dataset('me/stock-{name}')) == rows_of(sample({name!r}))") is True
    assert "data that padloom did not write" in hub.ask(f"padloom.publish(word('a'), 'me/stock-{name}', private=False)")


def test_a_public_repository_needs_consent_and_keeps_its_other_files(hub):
    repo = hub.repos["me/open"] = Repo(False, {"notes.txt": b"mine", "data/a.csv": b"mine", "README.md": b"# Mine\n"})
    assert "me/open is public" in hub.ask("padloom.publish(word('old'), 'me/open')")
    assert "me/open is public" in hub.ask("padloom.publish(word('old'), 'me/open', private=None)")
    assert "'data/a.csv', which padloom's dataset card would hide" in hub.ask(
        "padloom.publish(word('old'), 'me/open', private=False)"
    )
    assert not repo.commits
    for text in ("old", "new"):
        hub.ask(f"padloom.publish(word({text!r}), 'me/open', private=False, replace={text == 'old'})")
        assert texts(hub, "me/open") == [text]
    assert repo.files["notes.txt"] == repo.files["data/a.csv"] == b"mine" and b"# Mine" in repo.files["README.md"]
    assert sum(path.endswith(".parquet") for path in repo.files) == 1


def test_faults_leave_the_version_before(hub, monkeypatch):
    hub.ask("padloom.publish(word('old'), 'me/faults')")
    before = dict(hub.repos["me/faults"].files)
    refused = hub.ask("padloom.publish(word('new'), 'me/faults', token='hf_wrong')")
    assert "401" in refused and "hf_wrong" not in refused
    for fault, value, sign in (("cuts_uploads", 1000, "Error while uploading"), ("commit_faults", ["busy"] * 9, "429")):
        with monkeypatch.context() as patch:
            patch.setattr(hub, fault, value)
            assert sign in hub.ask("padloom.publish(word('new'), 'me/faults')")
    assert hub.repos["me/faults"].files == before and texts(hub, "me/faults") == ["old"]

    hub.commit_faults = ["busy", "down", "landed"]
    assert hub.ask("[pauses.clear(), padloom.publish(word('new'), 'me/faults'), max(pauses)]")[1:] == ["me/faults", 124]
    assert texts(hub, "me/faults") == ["new"] and sum(".parquet" in path for path in hub.repos["me/faults"].files) == 1

    hub.cuts_uploads, hub.commit_faults = 8, ["lost"]  # The client tries an upload six times by itself.
    assert hub.ask("padloom.publish(word('newer'), 'me/faults')") == "me/faults"
    assert (texts(hub, "me/faults"), hub.cuts_uploads, hub.commit_faults) == (["newer"], 0, [])


def test_the_command_publishes_an_export(hub):
    hub.ask("padloom.export(word('sent'), 'folder', license='mit')")
    code, output = hub.ask("command('publish', 'folder', 'me/command', '--public')")
    assert code == 0 and "Published me/command\n" in output
    assert texts(hub, "me/command") == ["sent"]
    assert b"license: mit" in hub.repos["me/command"].files["README.md"] and not hub.repos["me/command"].private
    code, output = hub.ask("command('publish', 'folder', 'me/command')")
    assert code == 1 and output.startswith("Error: me/command is public")


@pytest.mark.parametrize("streaming", [False, True])
def test_every_push_is_private_unless_told_otherwise(hub, streaming):
    for number, rows in enumerate(["{}", "{}.map(dict)", "{}['train']"]):
        rows, repo = rows.format(f"sample('vectors', streaming={streaming})"), f"me/push-{streaming}-{number}"
        hub.ask(f"{rows}.push_to_hub('{repo}')")
        hub.ask(f"{rows}.push_to_hub('{repo}-open', private=False)")
        assert (hub.repos[repo].private, hub.repos[f"{repo}-open"].private) == (True, False)


def test_other_splits_on_the_hub_are_not_lost(hub):
    hub.ask("padloom.publish(sample('sentence')['train'], 'me/splits')")
    assert "holds 'train', which a version" in hub.ask("padloom.publish(sample('sentence')['test'], 'me/splits')")
    assert len(hub.repos["me/splits"].commits) == 1


def test_both_cards_keep_their_words(hub):
    def publish(options=""):
        answer = hub.ask(f"padloom.publish('folder', 'me/words'{options})")
        return hub.repos["me/words"].files["README.md"].decode() if answer == "me/words" else answer

    def edit_on_hub(old, new):
        files = hub.repos["me/words"].files
        files["README.md"] = files["README.md"].replace(old.encode(), new.encode(), 1)

    hub.ask("padloom.export(word('a'), 'folder', license='mit')")
    hub.ask(r"edit('license: mit', 'license: mit\nlanguage: [en]')")
    hub.ask(r"edit('<!-- padloom', '# Title\n\nDraft.\n\n<!-- padloom')")
    assert "language:\n- en" in (card := publish()) and "# Title\n\nDraft." in card

    edit_on_hub("license: mit", "license: cc-by-4.0")
    edit_on_hub("Draft.", "Draft.\n\nFrom the Hub.")
    assert "license: cc-by-4.0" in (card := publish()) and "mit" not in card and "From the Hub." in card
    hub.ask("edit('Draft.', 'Final.'), padloom.publish(word('b'), 'me/words')")
    card = publish()
    assert [card.count(text) for text in ("# Title", "Draft.", "Final.", "From the Hub.", "license: cc-by-4.0")] == [
        1,
        0,
        1,
        1,
        1,
    ]

    hub.ask("edit('license: mit', 'license: cc0-1.0')")
    assert "has license: cc0-1.0, but the card on the Hub has cc-by-4.0" in publish()
    assert "license: apache-2.0" in publish(", license='apache-2.0'")
    hub.ask("edit('license: cc0-1.0', 'license: mit')")


def test_a_licence_that_the_hub_lacks_is_refused_before_anything_is_sent(hub):
    assert "Did you mean 'cc-by-4.0'?" in hub.ask("padloom.publish(word('a'), 'me/licence', license='CC BY 4.0')")
    hub.ask("padloom.export(word('a'), 'own', license='proprietary')")
    assert "no licence id 'proprietary'" in hub.ask("padloom.publish('own', 'me/licence')")
    assert "me/licence" not in hub.repos


def test_many_shards_go_up_in_several_commits_with_the_card_last(hub, monkeypatch):
    monkeypatch.setattr(hub, "files_per_folder", 45)
    assert hub.ask("in_shards(130)") == "me/shards"
    hub.commit_faults = [None, *["down"] * 5]
    assert "504" in hub.ask("in_shards(120)") and len(texts(hub, "me/shards")) == 130
    repo = hub.repos["me/shards"]
    repo.commits.clear()
    assert hub.ask("in_shards(120)") == "me/shards"
    assert ["README.md" in paths for paths in repo.commits] == [False, False, True]
    assert texts(hub, "me/shards") == list(map(str, range(120)))
    assert sum(path.endswith(".parquet") for path in repo.files) == 120


def test_a_hundred_thousand_classes(hub):
    rows = r"sentences('a.csv', 'sentence,label\na,c7\n', label_names=[f'c{n}' for n in range(100_000)])"
    assert hub.ask(f"padloom.publish({rows}, 'me/classes')") == "me/classes"
    assert hub.ask("padloom.load_dataset('me/classes')['train'].features['label'].num_classes") == 100_000


def test_damage_on_the_hub_is_noticed(hub):
    hub.ask("padloom.publish(word('lamp'), 'me/damaged')")
    files = hub.repos["me/damaged"].files
    files |= {path: data.replace(b"lamp", b"lamb") for path, data in files.items() if path.endswith(".parquet")}
    for streaming in (False, True):
        assert "not what was exported" in hub.ask(f"rows_of(padloom.load_dataset('me/damaged', streaming={streaming}))")


def test_a_dataset_of_several_configs_that_padloom_did_not_build(hub):
    for name in ("one", "two"):
        hub.ask(f"padloom.export(datasets.Dataset.from_dict({{'x': [{name!r}]}}), 'configs', config_name={name!r})")
    assert hub.ask("padloom.publish('configs', 'me/configs')") == "me/configs"
    for library in ("padloom", "datasets"):
        assert hub.ask(f"{library}.load_dataset('me/configs', 'two')['train'][0]") == {"x": "two"}
    assert "would delete" in hub.ask("padloom.publish(datasets.Dataset.from_dict({'x': [1]}), 'me/configs')")
