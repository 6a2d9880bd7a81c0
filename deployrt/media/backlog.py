"""Keeping up with a live stream that comes faster than it can be decoded."""

from __future__ import annotations

import threading
import time
from collections import deque
from collections.abc import Generator, Iterator
from typing import Any

STALE_SECONDS = 0.5


def recent_packets(packets: Iterator[Any]) -> Generator[tuple[Any, int], None, None]:
    """Each packet to decode, and how many were skipped before it.

    A thread takes them as they come, since in the socket nobody could tell their age. Once the
    oldest is stale, a key frame replaces all that wait: it needs none of them.
    """
    waiting = deque[tuple[Any, int, float]]()
    changed, failures = threading.Condition(), list[Exception]()
    is_over = False

    def take_all() -> None:
        nonlocal is_over
        try:
            for packet in packets:
                with changed:
                    if is_over:
                        return
                    now, skipped = time.monotonic(), 0
                    if packet.is_keyframe and waiting and now - waiting[0][2] > STALE_SECONDS:
                        skipped = len(waiting) + waiting[0][1]
                        waiting.clear()
                    waiting.append((packet, skipped, now))
                    changed.notify()
        except Exception as error:
            failures.append(error)
        finally:
            with changed:
                is_over = True
                changed.notify()

    thread = threading.Thread(None, take_all, "deployrt-packets", daemon=True)
    thread.start()
    try:
        while True:
            with changed:
                changed.wait_for(lambda: waiting or is_over)
                if not waiting:
                    break
                packet, skipped, _ = waiting.popleft()
            yield packet, skipped
    finally:
        is_over = True
        thread.join()
    if failures:
        raise failures.pop()
