"""Keeping users' text as text in a spreadsheet."""


def as_text(cell: object) -> object:
    """A cell that a spreadsheet would run as a formula gets a leading apostrophe."""
    risky = isinstance(cell, str) and (cell.startswith(("\t", "\r")) or cell.lstrip().startswith(("=", "+", "-", "@")))
    return f"'{cell}" if risky else cell
