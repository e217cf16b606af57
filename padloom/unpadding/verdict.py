"""What a trial has proved about a model."""

from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

Numbering = Literal["none", "count", "after pad", "column"]
"""The `position_ids` that give a token the state that it has in the padded batch: none at all, a count of the real
tokens, RoBERTa's count that starts after the padding id and skips it, or the token's column."""

Separator = Literal["position_ids", "a 4-D mask"]
"""What keeps the sequences of a packed row apart."""

Head = Literal["none", "pooled", "tokens", "next tokens", "spans"]
"""What lies on the body: nothing, a head with no output for each token (a classifier or a decoder), one whose labels
are for the same tokens or for the next ones, or one that scores the starts and ends of answers."""


class Situation(NamedTuple):
    """The traits of a padded batch that can change what a model computes for its real tokens."""

    left: bool = False
    foreign_padding: bool = False
    """The padding holds another id than the model's `pad_token_id`."""
    pad_in_text: bool = False
    """A real token has that id, as when it is the end-of-text token too."""
    both_sides: bool = False
    """There is padding on the right too, as when answers follow prompts that are padded on the left."""


class Ways(NamedTuple):
    """The numbering with which each way is right, or `None` if it isn't right with any."""

    packed: Numbering | None = None
    grouped: Numbering | None = None
    tree: Numbering | None = None


@dataclass
class Verdict:
    body: str = ""
    """The path of the submodule that turns ids into states. It is empty if that is the model itself."""
    head: Head = "none"
    pooler: Literal["none", "states", "first state"] = "none"
    """What the body's pooler is given."""
    causal: bool = False
    apart_by: Separator | None = None
    ways: dict[Situation, Ways] = field(default_factory=dict)
    """Empty for a model that always runs as before."""
    reason: str = ""
    """Why the model doesn't pack."""
    pad_id: int | None = None
    """The one that the situations go by."""
    tree_attention: str | None = None
    """The implementation that prefix trees run with, if the model's own takes no mask."""

    def of_body(self) -> "Verdict":
        """For the body by itself. Its pooler reads the first column, whether or not this head does."""
        ways = {situation: ways for situation, ways in self.ways.items() if self.pooler == "none" or not situation.left}
        return replace(self, body="", head="none", ways=ways)

    @property
    def labels_tokens(self) -> bool:
        return self.head in ("tokens", "next tokens")

    @property
    def way(self) -> Literal["packed", "groups", "as before"]:
        """The best way for an ordinary batch."""
        ways = self.ways.get(Situation(), Ways())
        return "packed" if ways.packed else "groups" if ways.grouped else "as before"

    @property
    def shares_prefixes(self) -> bool:
        return bool(self.ways.get(Situation(), Ways()).tree)

    def __str__(self) -> str:
        if self.way == "packed":
            shares = " and share their prefixes" if self.shares_prefixes else ""
            return f"can pack its batches{shares}. It keeps their sequences apart by {self.apart_by}."
        if self.way == "groups":
            return f"can run its batches in groups of similar length. It cannot pack them, because {self.reason}."
        head = " In training, its head runs on the targets only." if self.ways and self.labels_tokens else ""
        return f"runs as before, because {self.reason}.{head}"
