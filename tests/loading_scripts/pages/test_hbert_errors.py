import json

import pytest

from padloom import load_dataset
from tests.helpers import jsonl, refusal, write
from tests.plain_hbert import random_row

GOOD = [random_row(seed) for seed in range(12)]
ROW = next(row for row in GOOD if row["node_num"][1] and row["text_num"][1])


def changed(key, index, value):
    values = list(ROW[key])
    values[index] = value
    return json.dumps(ROW | {key: values})


WIDEST = len(ROW["position"]) // 5
FAULTS = {
    "cut line": (json.dumps(ROW)[:5000], "the JSON ends too early"),
    "missing key": (json.dumps({k: v for k, v in ROW.items() if k != "waiting_mask"}), "'waiting_mask' is missing"),
    "key twice": (json.dumps(ROW)[:-1] + ', "text_num": [1]}', "'text_num' is named twice"),
    "float": (changed("text_tokens_idx", 1, 1.5), "text_tokens_idx[1] is 1.5, not a 32-bit integer"),
    "string": (changed("node_labels", 3, "7"), "node_labels[3] is '7'"),
    "null": (changed("position", 0, None), "position[0] is None"),
    "nested": (changed("text_labels", 2, [1, 2]), "text_labels[2] is [1, 2]"),
    "past int32": (changed("text_tokens_idx", 1, 2**32 + 5), "text_tokens_idx holds 4294967301"),
    "negative id": (changed("node_tokens_idx", 1, -3), "node_tokens_idx holds -3"),
    "label -1": (changed("text_labels", 1, -1), "text_labels holds -1, but a label is a token id, or -100"),
    "type 3": (changed("inputs_type_idx", 1, 3), "inputs_type_idx holds 3, but its values run from 0 to 2"),
    "counts": (changed("text_num", 1, ROW["text_num"][1] + 1), "disagrees with text_layer_index"),
    "huge count": (changed("node_num", 1, 2**40), "disagrees with node_layer_index"),
    "layers": (json.dumps(ROW | {"node_num": ROW["node_num"][:4]}), "text_num has 5 layers and node_num has 4"),
    "short list": (json.dumps(ROW | {"text_labels": ROW["text_labels"][:-1]}), "blocks of max_seq_len=256"),
    "slots": (changed("waiting_mask", 9, 1), "slots in layer 1, but"),
    "slot on tag": (changed("waiting_mask", 1, 1), "slots start at place 2"),
    "permutation": (changed("position", WIDEST, ROW["position"][WIDEST + 1]), "not a permutation"),
    "position padding": (changed("position", WIDEST - 1, 1), "position of layer 1"),
    "array": ("[", "this is a JSON array"),
    "number": ("5", "a record must be a JSON object"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_bad_row_names_file_line_and_cause_and_leaves_no_cache(fault, own_cache):
    line, cause = FAULTS[fault]
    path = write("pages.jsonl", jsonl(GOOD[:2]) + "\n" + line + "\n" + jsonl(GOOD[2:3]))
    for _ in range(2):
        message = refusal(load_dataset, "hbert", data_files=path)
        assert message.startswith("pages.jsonl:4: ")
        assert cause in message
    assert not [*own_cache.rglob("*.arrow"), *own_cache.rglob("dataset_info.json")]


@pytest.mark.parametrize("options", [{"num_proc": 3}, {"streaming": True}])
def test_workers_and_streams_raise_the_same_error(options):
    path = write("pages.jsonl", jsonl(GOOD * 3) + FAULTS["float"][0])
    message = refusal(lambda: list(load_dataset("hbert", data_files=path, split="train", **options)))
    assert message == (
        "pages.jsonl:37: text_tokens_idx[1] is 1.5, not a 32-bit integer. Fix the row, or write it again."
    )


@pytest.mark.parametrize(
    ("written", "fix"),
    [({"seq_len": 128}, "max_seq_len=128"), ({"node_len": 8}, "max_node_len=8"), ({"pad": 1}, "pad_token_id=1")],
)
def test_a_file_of_other_sizes_names_the_option(written, fix):
    path = write("pages.jsonl", jsonl([random_row(3, **written)]))
    assert fix in refusal(load_dataset, "hbert", data_files=path)
