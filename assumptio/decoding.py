"""Turn a file's bytes into text."""

from assumptio.errors import InputError

_TRIED = ("utf-8", "windows-1252")  # in this order, after what a byte-order mark declares


def decode(content: bytes, source: str, encoding: str | None = None) -> tuple[str, str]:
    """Return the text and the name of its encoding. Valid UTF-8 is always read as UTF-8."""
    if encoding is not None:
        try:
            return content.decode(encoding).removeprefix("\ufeff"), encoding
        except (UnicodeError, LookupError) as error:
            raise InputError(
                f"{source} cannot be read with encoding={encoding!r} ({error}). Name the encoding "
                "that it was saved in."
            ) from None
    from bs4.dammit import UnicodeDammit

    decoded = UnicodeDammit(content, user_encodings=list(_TRIED))
    text = decoded.unicode_markup or ""
    detected = str(decoded.original_encoding)
    certain = detected in (*_TRIED, decoded.detector.sniffed_encoding)
    if not certain or decoded.contains_replacement_characters or text[:40].count("\0") > 4:
        raise InputError(
            f"{source} is not text in UTF-8, Windows-1252, or UTF-16 with a byte-order mark. Save "
            "it as UTF-8; for data, Data(path, encoding=...) names another, such as 'utf-16-le'."
        )
    return text, detected.replace("windows-", "cp")
