"""A page's bytes as text, or the reason why they would come out garbled."""

from w3lib.encoding import html_body_declared_encoding, html_to_unicode, http_content_type_encoding, resolve_encoding

FEW_BAD_BYTES = 5
"""Real pages have a few, as where a server cut a teaser in the middle of a character."""

REPLACEMENT = "\ufffd"


class BadPage(Exception):
    """What is wrong with a page, and what to do. The reader adds where it is."""


def decode_page(data: bytes, encoding: str | None, content_type: str | None = None) -> tuple[str, int]:
    """The page's text, and how many undecodable bytes were replaced in it. `content_type` is its HTTP header."""
    declared = http_content_type_encoding(content_type) or html_body_declared_encoding(data)
    if encoding and not resolve_encoding(encoding):
        raise ValueError(
            f'encoding={encoding!r} is not an encoding that browsers support. Use a name such as "windows-1252".'
        )
    # As a header, a charset wins over the page's own, and keeps w3lib from guessing one.
    charset = encoding or http_content_type_encoding(content_type) or (None if declared else "utf-8")
    used, text = html_to_unicode(charset and f"text/html; charset={charset}", data)

    claim = f"encoding= says {used}" if encoding else f"it declares {declared or 'no encoding'}"
    insisted = encoding and used == declared
    if not used.startswith("utf") and not insisted and _is_utf8(data):
        raise BadPage(f'the page is written in UTF-8, but {claim}. Pass encoding="utf-8".')
    # UTF-16 without a byte order mark shows as NULs.
    bad = text.count(REPLACEMENT) - data.count(REPLACEMENT.encode(used, "ignore") or REPLACEMENT.encode())
    if (unreadable := bad + text.rstrip("\0").count("\0")) > FEW_BAD_BYTES or text == REPLACEMENT:
        raise BadPage(
            f"{unreadable:,} bytes of the page are not {used} text, and {claim}. "
            'Pass its true encoding, such as encoding="windows-1252".'
        )
    return text, bad


def _is_utf8(data: bytes) -> bool:
    """Whether the bytes beyond ASCII are UTF-8, a stray one aside. Legacy text forms few such sequences by chance."""
    text = data.decode(errors="replace")
    bad = text.count(REPLACEMENT)
    return len(text) - len(text.encode("ascii", "ignore")) - bad > 3 * bad
