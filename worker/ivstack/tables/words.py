"""Users' text, made safe to write anywhere."""

import re

_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def printable(text: str) -> str:
    """With a space for each character that could start a line, drive a terminal or break XML."""
    return _CONTROLS.sub(" ", text)


def for_spreadsheet(text: str) -> str:
    """What a spreadsheet would run as a formula gets a leading quote."""
    return re.sub(r"^(\s*[=+\-@])", r"'\1", printable(text))
