"""One message for every misspelt name."""

import difflib
from collections.abc import Collection


def validate_choice(kind: str, name: str, choices: Collection[str]) -> None:
    """Refuse a name that is not among `choices`, and suggest the closest."""
    if name not in choices:
        matches = difflib.get_close_matches(name, choices, 1)
        hint = f" Did you mean {matches[0]!r}?" if matches else ""
        raise ValueError(f"Unknown {kind} {name!r}; expected one of: {', '.join(choices)}.{hint}")
