"""How far apart two readings are."""

from __future__ import annotations


def edit_distance(one: str, other: str) -> int:
    """The fewest characters to add, drop or replace."""
    if one == other:
        return 0
    costs = list(range(len(other) + 1))
    for row, character in enumerate(one, 1):
        above, costs = costs, [row]
        for at, theirs in enumerate(other):
            costs.append(min(above[at] + (character != theirs), above[at + 1] + 1, costs[at] + 1))
    return costs[-1]
