"""Showing text from a log without letting it act on the terminal."""


def printable(text: str, keep: str = "") -> str:
    """Spell out control characters, escape sequences included, except those in `keep`."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() or c in keep else ascii(c)[1:-1] for c in text)
