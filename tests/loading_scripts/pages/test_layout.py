"""`layout`, `split_inline`, and the labels of `content_key` and `selectors`."""

import math
import random
from zlib import crc32

import pytest

import padloom
from loading_scripts.pages.layout import SIGNALS
from loading_scripts.pages.rows import in_document_order
from padloom.demo import SAMPLES
from tests.helpers import jsonl, refusal, three_ways, write

TINY = SAMPLES / "tokenizer"
PAGE = """<title>The lamp</title><meta property="og:type" content="product"><body class="shop">
<div id="siteMenu"><ul><li><a>home</a></li><li><a>about</a> it</li></ul></div>
<div class="wrap"><div role="main"><h1>lamp</h1><p itemprop="body">it is a lamp</p><p hidden>home</p></div></div>"""
OFFER = '<p><span>tent</span><span class="price">$1</span><span class="old price">$<b>2</b></span><a>buy</a></p>'


def load(*pages, **options):
    records = [page if isinstance(page, dict) else {"html": page} for page in pages]
    options = {"tokenizer": TINY, "keep_text": True, "max_unknown_share": 1, "split": "train"} | options
    return padloom.load_dataset("hbert", "html", data_files=write("a.jsonl", jsonl(records)), **options)


def leaves(rows, *columns):
    """In document order."""
    found = []
    for row in rows:
        items = in_document_order(row["seq_num"], row["node_num"], row["position"], row["waiting_mask"])
        found += [tuple(row[name][at] for name in columns) for _, is_leaf, at in items if is_leaf]
    return found


def ids(words):
    return [1 + crc32(word.encode()) % 8191 for word in words]


def test_the_signals_and_names_of_a_page():
    (row,) = load(PAGE, layout=True)
    found = {text: dict(zip(SIGNALS, own, strict=True)) for text, own in leaves([row], "leaf_text", "leaf_layout")}
    assert found["about it"] == pytest.approx(
        {
            **{"length": math.log(3) / 4, "texts": math.log(3) / 3, "depth": math.log(4) / 3, "link_share": 1 / 2},
            **dict.fromkeys(["repeated_share", "seen_share", "title_share", "title_likeness", "after_heading"], 0),
            **{"start": 1 / 9, "end": 3 / 9, "prose_start": 0, "prose_share": (1 / 7) ** 0.5},
            **{"from_heading": -math.log(3) / 8, "page_length": math.log(9) / 8, "page_link_share": 2 / 9},
        }
    )
    assert (found["lamp"]["title_likeness"], found["it is a lamp"]["title_share"]) == pytest.approx((2 / 3, 1 / 4))
    assert [own[4:6] for text, own in leaves([row], "leaf_text", "leaf_layout") if text == "home"] == [[1, 0], [1, 1]]
    names = [
        ids(["page product", "body", "shop"]),
        ids(["ul", "div", "site", "menu"]),
        ids(["div", "main", "div", "wrap"]),
    ]
    assert row["node_names"][:3] == names and row["title"] == "The lamp"
    assert leaves([row], "leaf_names")[-2:] == [(ids(["p", "body"]),), (ids(["p", "hidden"]),)]


def test_a_row_knows_the_whole_page_and_no_other():
    whole, parts = (load(PAGE, layout=True, max_leaves=most) for most in (64, 2))
    assert len(parts) > 2 and leaves(parts, "leaf_text", "leaf_layout") == leaves(whole, "leaf_text", "leaf_layout")
    assert set(ids(["page product", "shop", "wrap"])) <= set(parts[-1]["node_names"][0])
    among = load("<h1>home</h1>", "<script></script>", PAGE, "<a>lamp</a>", layout=True)
    assert among[1] | {"source": ""} == whole[0] | {"source": ""}


def random_html(rng, depth=0):
    tag = rng.choice(["div", "p", "a", "span", "li", "pre", "h1", "td", "b"])
    if depth > 5 or rng.random() < 0.3:
        return rng.choice(
            ["", " ", "\n", "<br>", "<img>", "\u200b", "lamp", "tent ", " a b\n c " * rng.randint(1, 9), "😀"]
        )
    inner = "".join(random_html(rng, depth + 1) for _ in range(rng.randint(0, 5)))
    return f"<{tag} class={rng.choice('xyz')}>{inner}</{tag}>"


@pytest.mark.parametrize("split_inline", [False, True])
def test_a_layout_and_labels_change_no_other_column(split_inline):
    rng = random.Random(0)
    pages, options = (
        [random_html(rng) for _ in range(100)],
        {"max_seq_len": 12, "max_leaves": 9, "split_inline": split_inline},
    )
    plain, rows = load(*pages, **options), load(*pages, layout=True, selectors={"x": ".x"}, **options)
    for ours, theirs in zip(rows, plain, strict=True):
        assert [" ".join(text.split()) for text in ours.pop("leaf_text")] == theirs.pop("leaf_text")
        assert ours.items() >= theirs.items() and all(ours["node_names"] + ours["leaf_names"])
        assert all(-2 < value < 3 for own in ours["leaf_layout"] + ours["node_layout"] for value in own)
    alone = [row | {"source": ""} for page in pages[:10] for row in load("a", page, layout=True, **options)][1:]
    together = load(*(own for page in pages[:10] for own in ("a", page)), layout=True, **options)
    assert [row | {"source": ""} for row in together][1:] == alone


@pytest.mark.parametrize("options", [{}, {"max_seq_len": 3}, {"split_inline": True}, {"max_layers": 1}])
def test_the_text_keeps_its_paragraphs_and_its_lines(options):
    html = "<h1>a\n b</h1><p>c<br>d <img> <b>e</b>f</p><ul><li>g<li>h</ul><pre>if x:\n  <i>y</i>\n\n\tz</pre>"
    html += "<table><tr><td>i<td>j<tr><td>k</table>"
    text = "".join(map("".join, leaves(load(html, layout=True, **options), "leaf_gap", "leaf_text")))
    assert text.strip() == "a b\n\nc\nd ef\n\ng\nh\n\nif x:\n  y\n\n\tz\n\ni j\nk"


def test_selectors_label_inline_elements():
    rows = load(OFFER, selectors=["price=.price", "cents=.old b"])
    assert padloom.label_options(rows, "leaf_labels")["id2label"] == {0: "other", 1: "cents", 2: "price"}
    expected = [("tent", 0), ("$1", 2), ("$", 2), ("2", 1), ("buy", 0)]
    assert leaves(rows, "leaf_text", "leaf_labels") == expected
    assert leaves(load(OFFER, split_inline=True), "leaf_text") == [own[:1] for own in expected]
    assert leaves(load(OFFER, selectors={"price": ".price"}, split_inline=False), "leaf_text") == [("tent$1$2buy",)]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"selectors": {"price": ".price["}}, "'.price[', for 'price', is no valid CSS selector"),
        (
            {"selectors": {"price": ".price", "name": ".cost"}},
            "'.cost', the selector for 'name', matches visible text on no",
        ),
        ({"selectors": {"name": "title"}}, "matches visible text on no page"),
        ({"selectors": ".price"}, "must give each name a selector"),
        ({"selectors": {"other": "p"}}, "'other' in selectors is taken"),
        (
            {"selectors": {"a": ".old", "b": ".price"}},
            "a.jsonl:2: one <span> matches the selectors of both 'a' and 'b'",
        ),
        ({"selectors": {"a": "p"}, "content_key": "main"}, "either content_key or selectors"),
        ({"content_key": "main"}, "no column 'main'"),
    ],
)
def test_bad_labels(options, words):
    with pytest.raises(ValueError) as caught:
        load(PAGE, OFFER, **options)
    assert words in str(caught.value)


def test_content_labels_the_leaves_that_it_holds():
    html = "<nav>lamp home</nav><h1>Lamp</h1><p>It is a lamp, so buy it.</p><p>***</p>"
    html += "<dl><dt>price<dd>31</dl><p>it is no tent"
    contents = ["Lamp\n\nit is a lamp so BUY it\nPrice: 31", "", "a text that only a script shows"]
    rows = load(*({"html": html, "main": own} for own in contents), content_key="main")
    labels = [[label for (label,) in leaves([row], "leaf_labels")] for row in rows]
    assert labels == [[0, 1, 1, -100, 1, 1, 0], [0, 0, 0, -100, 0, 0, 0], [-100] * 7]
    assert padloom.report(rows).splits["train"].losses == {
        "left unlabelled, as their main content was not found in their text": 1
    }
    assert "a.jsonl:2" in refusal(load, {"html": html, "main": "Lamp"}, {"html": html}, content_key="main")
    files = {"train": write("b.jsonl", jsonl([{"html": html, "main": "Lamp"}])), "test": write("c.html", html)}
    splits = padloom.load_dataset(
        "hbert", "html", data_files=files, tokenizer=TINY, content_key="main", max_unknown_share=1
    )
    assert set(splits["test"][0]["leaf_labels"]) == {-100}


@pytest.mark.slow
def test_three_ways_and_an_export():
    options = {
        "name": "html",
        "data_dir": SAMPLES / "hbert",
        "tokenizer": TINY,
        "layout": True,
        "selectors": {"name": "h1"},
    }
    rows = three_ways("hbert", **options)["train"]
    padloom.export(padloom.load_dataset("hbert", **options), "out")
    assert padloom.load_dataset("out")["train"].to_list() == rows and all(1 in row["leaf_labels"] for row in rows)
