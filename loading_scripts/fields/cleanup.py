"""The two named clean-up functions of `process_fn`."""

import html
import re
import unicodedata

import emoji
from anyascii import anyascii

TAG = re.compile(r"</?[A-Za-z][^<>]*>|<!--[^<>]*-->")
LINK = re.compile(r"(?:https?://|\bwww\.)\S+", re.IGNORECASE)
HASHTAG = re.compile(r"(?<!&)#(\w+)")
UNPRINTABLE = re.compile(r"[^ -~\s]")


def process_str(text: str) -> str:
    r"""Strip tags, transliterate to ASCII, unescape entities, fold white space, and wrap in `"\n "` and `" "`."""
    text = TAG.sub(" ", text)
    text = text if text.isascii() else anyascii(" ".join(text.split()))
    return f"\n {' '.join(html.unescape(text).split())} "


def process_tweet(text: str) -> str:
    """Links to `xxxx`, emoji to `:names:`, `#tag` to `tag!!`; unescape, and keep unaccented, printable ASCII."""
    text = LINK.sub("xxxx", text)
    text = text if text.isascii() else emoji.demojize(text)
    text = html.unescape(HASHTAG.sub(r"\1!!", text))
    return " ".join(UNPRINTABLE.sub("", unicodedata.normalize("NFKD", text)).split())


BY_NAME = {"process_str": process_str, "process_tweet": process_tweet}
