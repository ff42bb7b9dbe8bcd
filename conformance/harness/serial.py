"""Searches for a serial order that explains what concurrent clients saw."""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Event:
    """Something that a client did or saw, at one instant between `began` and `ended`."""

    name: str
    #: Gives the next state, or None if the client's result is impossible in the given one.
    apply: Callable[[Any], Hashable | None]
    began: float = -math.inf
    ended: float = math.inf


def sight(name: str, state: Hashable, began: float = -math.inf, ended: float = math.inf) -> Event:
    """A read of the whole state."""
    return Event(name, lambda actual: actual if actual == state else None, began, ended)


def serial_order(initial: Hashable, clients: Sequence[Sequence[Event]]) -> list[Event]:
    """All the events, each after its client's earlier ones and those that ended before it began.

    The search is exhaustive. It stays small if the clients often read the state.
    """
    seen: set[tuple[tuple[int, ...], Hashable]] = set()
    stack: list[tuple[tuple[int, ...], Hashable, list[Event]]] = [
        ((0,) * len(clients), initial, [])
    ]
    longest: list[Event] = []
    stuck = ""
    while stack:
        done, state, order = stack.pop()
        if (done, state) in seen:
            continue
        seen.add((done, state))
        waiting = {n: events[done[n]] for n, events in enumerate(clients) if done[n] < len(events)}
        if not waiting:
            return order
        first_end = min(event.ended for event in waiting.values())
        ready = {n: event for n, event in waiting.items() if event.began <= first_end}
        if len(order) >= len(longest):
            longest, stuck = order, lines(f"none of these fits {state}:", list(ready.values()))
        for n, event in ready.items():
            if (after := event.apply(state)) is not None:
                stack.append(((*done[:n], done[n] + 1, *done[n + 1 :]), after, [*order, event]))
    raise AssertionError(lines("no serial order; the longest ends with:", longest[-8:]) + stuck)


def lines(heading: str, events: Sequence[Event]) -> str:
    return heading + "".join(f"\n  {event.name}" for event in events) + "\n"
