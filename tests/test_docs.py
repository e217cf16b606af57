import re

import pytest

import padloom
from tests.helpers import FORMATS, ROOT, config_class, python_examples, write
from tests.templates import byte_level

PAGES = sorted(path.relative_to(ROOT).as_posix() for path in (ROOT / "docs").glob("*.md"))


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in PAGES if python_examples(page)])
def test_examples_print_what_their_comments_say(page, capsys):
    namespace = {}
    for example in python_examples(page):
        exec(example, namespace)
        promised = re.findall(r"^print\(.*\)  # (.*)$", example, re.MULTILINE)
        assert promised, "An example should show a result."
        assert capsys.readouterr().out.splitlines()[-len(promised) :] == promised


@pytest.mark.parametrize("name", FORMATS)
def test_every_option_says_what_it_means(name):
    assert [option for option, text in config_class(name).option_texts().items() if not text.endswith(".")] == []


def test_each_record_in_the_guide_to_chat_loads_whole():
    records = re.findall(r"```json\n(.*?)```", (ROOT / "docs/chat.md").read_text(), re.DOTALL)
    path = write("a.json", f"[{','.join(records)}]")
    rows = padloom.load_dataset("chat", data_files=path, tokenizer=byte_level("qwen3"), split="train")
    report = padloom.report(rows)
    assert (len(rows), report.unused_columns, report.splits["train"].losses) == (9, [], {})


def test_the_reference_is_current():
    from tools.reference import pages

    assert [path.name for path, text in pages().items() if path.read_text() != text] == [], "Run `make docs`."


@pytest.mark.parametrize("page", ["README.md", *PAGES])
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", (ROOT / page).read_text())
    assert [target for target in targets if not ((ROOT / page).parent / target).exists()] == []
