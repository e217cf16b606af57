"""Joins what people wrote in an export's card with what they wrote in the card on the Hub."""

from collections.abc import Collection

from padloom.sharing.card import BEGIN, END, Card


def merged(sent: Card, local: Card, hub: Card, settled: Collection[str]) -> Card:
    """Each side's changes since the card that was `sent` last. What the local card lacks is never removed."""
    metadata = dict(hub.metadata)
    for key, value in local.users_metadata.items():
        before, theirs = sent.metadata.get(key), hub.metadata.get(key)
        if value == before or key in settled:
            continue
        if isinstance(value, list) and isinstance(theirs, list) and theirs != before and key != "license":
            value = theirs + [item for item in value if item not in theirs]
        elif theirs not in (None, before, value):
            raise ValueError(
                f"The export's card has {key}: {value}, but the card on the Hub has {theirs}. Make them agree"
                + (", or pass license=." if key == "license" else ".")
            )
        metadata[key] = value
    above, below = map(_merged_text, sent.users_text, local.users_text, hub.users_text)
    return Card(metadata, f"{above}{BEGIN}\n{END}{below}")


def as_sent(sent: Card, local: Card) -> Card:
    """What to compare the next local card with."""
    above, below = (new if new.strip() else old for old, new in zip(sent.users_text, local.users_text, strict=True))
    return Card(sent.metadata | local.users_metadata, f"{above}{BEGIN}\n{END}{below}")


def _merged_text(sent: str, local: str, hub: str) -> str:
    if local.strip() in ("", sent.strip()):
        return hub
    if hub.strip() in ("", sent.strip()):
        return local
    before, ours, theirs = (text.strip().split("\n\n") for text in (sent, local, hub))
    kept = [paragraph for paragraph in theirs if paragraph in ours or paragraph not in before]
    added = [paragraph for paragraph in ours if paragraph not in before and paragraph not in theirs]
    return "\n" + "\n\n".join(kept + added) + "\n\n"
