"""What raw pages become."""

import copy
import json
import statistics
from itertools import chain, groupby
from pathlib import Path

import pytest

import padloom
from collators import HBertCollator
from padloom.demo import SAMPLES
from tests.helpers import assert_same_batch, in_batches, refusal, write
from tests.plain_pages import all_text_ids, drawn, tree_of, visible_texts

TINY = SAMPLES / "tokenizer"


def load(html, tokenizer=TINY, **options):
    path = write("page.html", html)
    return padloom.load_dataset("hbert", "html", data_files=path, tokenizer=tokenizer, split="train", **options)


def drawings(html, **options):
    rows = load(html, **options)
    return [drawn(tree_of(row), padloom.tokenizer_of(rows)) for row in rows]


@pytest.mark.parametrize(
    ("html", "tree"),
    [
        ("lamp", "body([lamp])"),
        ("<p>a</p>b<p>c</p> d", "body(p([a]) [b] p([c]) [d])"),
        ("<p>my <a href=x><b>new</b></a> lamp", "p([my <a> <b> new </b> </a> lamp])"),
        ("<div><nav><div><span><div>a</div></span></div></nav></div><p>b", "body(nav([a]) p([b]))"),
        ("<table><tr><td>a<td>b<tr><td>c<td></table>", "table(tr(td([a]) td([b])) td([c]))"),
        ("tea<!-- -->p<wbr>o<span></span>t<br>a<img src=x>b<div></div>c", "body([teapot a b c])"),
        ("<a><h1>a</h1><p>b</p></a>c", "body(a(h1([a]) p([b])) [c])"),
        ("<my-card>a</my-card><s>b</s>", "body(element([a]) [<element> b </element>])"),
        ("<p>a<p>\ue000<p>b", "body(p([a]) p([b]))"),
        (
            "<title>x</title><noscript><img></noscript>a <script>x</script><style>x</style><template>x</template>"
            "<iframe>x</iframe><!-- x --> b",
            "body([a b])",
        ),
        ("<ul>" + "<li>a" * 9, "ul(ul({}) ul({}))".format(*(" ".join(["li([a])"] * n) for n in (5, 4)))),
    ],
)
def test_the_tree(html, tree):
    assert drawings(html) == [tree]


def test_the_last_layer_holds_whole_subtrees():
    assert drawings("<h1>a</h1><ul><li>b<li><div><p>c</p></div></ul>", max_layers=2) == [
        "body([<h1> a </h1>] [<ul> <li> b </li> <p> c </p> </ul>])"
    ]


def test_long_text_is_cut_between_words():
    assert drawings("a b c d e f g xyz h", max_seq_len=9) == ["body([a b c d e f g] [x ##y ##z h])"]


def test_each_part_of_a_big_page_spends_its_layers_on_its_own_structure():
    section = "<section><h2>{}</h2><ul><li>b<li>c</ul></section>"
    assert drawings(f"<main>{section.format(1)}{section.format(2)}</main>", max_leaves=3, max_layers=4) == [
        f"section(h2([{number}]) ul(li([b]) li([c])))" for number in (1, 2)
    ]


def test_a_byte_level_tokenizer_keeps_words_apart_and_together(roberta):
    tokenizer = padloom.add_html_tags(copy.deepcopy(roberta))
    rows = load("<table><td>one<td>two</table>un<b>usual</b> <i>day</i><s>old</s> &lt;/s&gt;", tokenizer)
    assert tokenizer.decode(all_text_ids(rows)) == " one two unusual dayold </s>"
    assert tokenizer.eos_token_id not in chain(*rows[0]["token_input_ids"])
    assert rows[0]["node_input_ids"][0][-1] == tokenizer.pad_token_id == 1
    padloom.write_hbert_jsonl(rows, "rows")
    assert json.loads(Path("rows").read_text())["text_tokens_idx"][-1] == 1


@pytest.mark.slow
@pytest.mark.parametrize("name", [TINY, "google-bert/bert-base-uncased", "FacebookAI/xlm-roberta-base"])
def test_text_that_looks_like_a_special_token_stays_text(name):
    rows = load("&lt;div&gt; [MASK] &lt;mask&gt; [SEP] &lt;/s&gt; a\0b &#0;", name)
    tokenizer = padloom.tokenizer_of(rows)
    ((first, *ids),) = rows[0]["token_input_ids"]
    assert first == tokenizer.cls_token_id
    assert not set(ids) & set(tokenizer.all_special_ids)
    assert tokenizer.decode(ids).replace(" ", "").lower().startswith("<div>[mask]<mask>[sep]</s>ab")


def test_a_tokenizer_object_needs_the_tags_and_is_never_changed(tiny):
    before = len(tiny), tiny.all_special_tokens
    with pytest.raises(ValueError, match=r"padloom.add_html_tags\(tokenizer\)"):
        load("a", tiny)
    assert (len(tiny), tiny.all_special_tokens) == before
    size = len(padloom.add_html_tags(tiny))
    assert len(padloom.add_html_tags(tiny)) == size
    assert padloom.tokenizer_of(load("a")).get_vocab() == tiny.get_vocab()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("html", "words"),
    [
        ("<div>a " * 4_990, 4_990),
        ("<b>" * 4_000 + "a", 1),
        ("<table>" + ("<tr>" + "<td>a" * 10) * 10_000, 100_000),
        ("lamp " * 1_000_000, 1_000_000),
        ("<ul><li><b>a <li><i>b <p><table><td>c <div", 3),
    ],
    ids=["deep blocks", "deep inline", "100,000 cells", "5 MB of text", "unclosed"],
)
def test_extreme_pages_keep_their_text(html, words):
    rows = load(html)
    assert len(all_text_ids(rows)) == words
    assert max(map(sum, rows["seq_num"])) <= 64
    assert list(rows["part"]) == list(range(len(rows)))


@pytest.mark.parametrize("html", ["<div>" * 10_000 + "a" + "</div>" * 10_000, "<UL><LI>a" * 500_000], ids=len)
def test_deeper_nesting_is_refused(html):
    assert refusal(load, html).startswith("page.html: its tags nest deeper than the limit of 5,000.")


def test_writing_rows_needs_one_split_and_its_padding():
    rows = load("<p>a b c")
    write("rows", "old")
    with pytest.raises(ValueError, match="more than max_seq_len=2"):
        padloom.write_hbert_jsonl(rows, "rows", max_seq_len=2)
    assert Path("rows").read_text() == "old"
    with pytest.raises(TypeError, match="one split"):
        padloom.write_hbert_jsonl({"train": rows}, "rows")
    with pytest.raises(ValueError, match="max_seq_len= and pad_token_id="):
        padloom.write_hbert_jsonl(type(rows).from_dict(rows.to_dict()), "rows")


@pytest.fixture(scope="module")
def crawl(real, mbert, tmp_path_factory):
    cache = tmp_path_factory.mktemp("pages")
    pages = real / "html_*/*.html"
    return padloom.load_dataset("hbert", "html", data_files=pages, tokenizer=mbert, cache_dir=cache, split="train")


@pytest.fixture(scope="module")
def recovered(crawl):
    return {source: all_text_ids(rows) for source, rows in groupby(crawl, lambda row: row["source"])}


def letters(tokenizer, ids):
    return "".join(token.removeprefix("##") for token in tokenizer.convert_ids_to_tokens(ids))


def test_real_pages_keep_their_visible_text(real, mbert, recovered):
    """A page's letters, as the tokenizer spells them, must come back in order."""
    found = total = 0
    pages = list(real.glob("html_*/*.html"))
    for page in pages:
        texts = visible_texts(page.read_bytes())
        expected = "".join(letters(mbert, ids) for ids in mbert(texts, add_special_tokens=False)["input_ids"])
        actual = letters(mbert, recovered[page.name])
        matched = len(expected) if actual == expected else common_length(actual, expected)
        assert matched >= 0.98 * max(len(expected), len(actual)), page.name
        found, total = found + matched, total + len(expected)
    print(f"{found / total:.5%} of the visible text")
    assert len(pages) == len(recovered) == 60
    assert found >= 0.995 * total


def common_length(first, second):
    """The length of the longest common subsequence, by bit-parallel dynamic programming."""
    places = {}
    for place, letter in enumerate(first):
        places[letter] = places.get(letter, 0) | 1 << place
    row = ones = (1 << len(first)) - 1
    for letter in second:
        matches = row & places.get(letter, 0)
        row = (row + matches | row - matches) & ones
    return len(first) - row.bit_count()


def test_phrases_of_legacy_encoded_pages_are_intact(real, mbert, recovered):
    notes = json.loads((real / "html_trafilatura_annotations/annotations.json").read_text())
    legacy = [name for name in notes if "\ufffd" in (real / "html_trafilatura" / name).read_text(errors="replace")]
    assert len(legacy) >= 14
    for name in legacy:
        for phrase in notes[name]["with"]:
            assert letters(mbert, mbert.encode(phrase, add_special_tokens=False)) in letters(mbert, recovered[name])


def test_real_rows_have_structure_and_survive_webformers_format(crawl, mbert):
    layers = [sum(map(any, zip(row["seq_num"], row["node_num"], strict=True))) for row in crawl]
    assert statistics.median(layers) >= 3
    assert statistics.median(map(sum, crawl["seq_num"])) >= 8
    padloom.write_hbert_jsonl(crawl, "rows.jsonl")
    again = padloom.load_dataset("hbert", data_files="rows.jsonl", split="train")
    collator = HBertCollator(mbert, seed=1)
    for keys in in_batches(list(range(len(crawl))), 32):
        assert_same_batch(collator(again.__getitems__(keys)), collator(crawl.__getitems__(keys)))
