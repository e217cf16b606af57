"""Documents as rows of ids. No token is lost: a long document goes on in the next row."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from datasets import Sequence, Value

from loading_scripts.core.arrays import is_blank, runs
from loading_scripts.core.counts import Counts
from loading_scripts.fields.field import Rows
from loading_scripts.fields.text import TokenField
from loading_scripts.files.errors import FormatError
from loading_scripts.files.readers import Records
from loading_scripts.tokens.encoder import Encoder
from loading_scripts.tokens.engines import Flat
from loading_scripts.tokens.frames import Frame
from loading_scripts.tokens.pieces import PIECE, LongText, NoCut


class DocumentField(TokenField):
    """For a causal model the whole document is framed, and for a masked one each row."""

    def __init__(self, config: Any, encoder: Encoder) -> None:
        options = {"max_length": config.max_length, "process_fn": config.process_fn, "option": "text_key"}
        super().__init__(encoder, config.text_key or "text", **options)
        self.document_frame, self.row_frame = Frame(), encoder.frame
        if config.objective == "causal":
            if (end := end_token(encoder.tokenizer)) is None:
                raise ValueError("A document ends in the tokenizer's EOS token, but it has none. Set its eos_token.")
            self.document_frame, self.row_frame = Frame.around(encoder.frame.sides[0], [end]), Frame()

    @property
    def features(self) -> Mapping[str, Any]:
        return {"input_ids": Sequence(Value("int32")), "part": Value("int32")}

    def encode(self, records: Records, counts: Counts) -> Rows:
        (texts,), room = self.inputs(records), self.max_length - self.row_frame.added
        try:
            if records.piece:
                (ids, lengths), first_part = self._next_piece(records, texts[0].as_py(), room, counts)
            else:
                (ids, lengths), first_part = self._whole(texts, counts), 0
        except NoCut as problem:
            longest = int(np.argmax(pc.binary_length(texts)))
            raise FormatError(f"{records.place(longest)}: {problem} Divide it, or remove it.") from None
        numbers = -(-lengths // room)
        owners, parts = np.arange(len(lengths)).repeat(numbers), runs(np.zeros_like(numbers), numbers)
        rows = self.row_frame.rows([(ids, np.minimum(lengths[owners] - parts * room, room))]).input_ids
        return Rows({"input_ids": rows, "part": pa.array(parts + first_part, pa.int32())}, owners)

    def _whole(self, texts: pa.StringArray, counts: Counts) -> Flat:
        is_long = pc.and_not(pc.greater(pc.binary_length(texts), 4 * PIECE), is_blank(texts))
        skipped = pc.or_(is_blank(texts), is_long)
        ids, lengths = self.encoder.bare(pc.if_else(skipped, "", texts) if skipped.true_count else texts)
        for at in np.flatnonzero(is_long):
            own = LongText(self.encoder).ids(texts[at].as_py(), is_last=True)
            ids, lengths[at] = np.insert(ids, lengths[:at].sum(), own), len(own)
        counts.add_tokens(self.encoder.tokenizer, ids)
        counts.losses["left out as empty"] += int((lengths == 0).sum())
        framed = self.document_frame.rows([(ids, lengths[lengths > 0])]).input_ids.values.to_numpy()
        return framed, (lengths + self.document_frame.added) * (lengths > 0)

    def _next_piece(self, records: Records, text: str, room: int, counts: Counts) -> tuple[Flat, int]:
        """The ids for as many whole rows as are ready, and the number of the first."""
        assert records.piece
        (is_first, is_last, carried), (start, end) = records.piece, self.document_frame.sides
        if is_first:
            carried.update(text=LongText(self.encoder), ids=start, part=0)
        new = carried["text"].ids(text, is_last=is_last)
        counts.add_tokens(self.encoder.tokenizer, new)
        ids = np.concatenate([carried["ids"], new, end * is_last], dtype=np.int32, casting="unsafe")
        ready, part = len(ids) if is_last else len(ids) // room * room, carried["part"]
        carried.update(ids=ids[ready:], part=part + ready // room)
        return (ids[:ready], np.array([ready])), part


def end_token(tokenizer: Any) -> int | None:
    return tokenizer.sep_token_id if tokenizer.eos_token_id is None else tokenizer.eos_token_id
