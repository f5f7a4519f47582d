"""Runs one function over many items at once."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from queue import SimpleQueue
from typing import TypeVar

Item = TypeVar("Item")
Done = TypeVar("Done")
BATCH = 100
GATHER_SECONDS = 0.03


def in_batches(function: Callable[[Item], Done], items: Sequence[Item]) -> Iterator[tuple[Item, Done]]:
    """Call a quick `function` on a batch of items, and then yield each item with its result.

    The processor's caches make this faster than taking turns with the caller for each item.
    """
    for start in range(0, len(items), BATCH):
        batch = items[start : start + BATCH]
        yield from zip(batch, list(map(function, batch)), strict=True)


def as_they_finish(
    function: Callable[[Item], Done], items: Sequence[Item], workers: int
) -> Iterator[tuple[Item, Done]]:
    """Call `function` on the items in threads, and yield each item with its result in the order in which they finish.

    Unlike `ThreadPoolExecutor`, this keeps no future for each item, and Ctrl-C does not wait for running calls.
    """
    if workers <= 1:
        yield from ((item, function(item)) for item in items)
        return
    waiting, stopped = iter(items), threading.Event()
    finished: SimpleQueue[tuple[Item, Done] | BaseException] = SimpleQueue()

    def work() -> None:
        try:
            for item in waiting:
                if stopped.is_set():
                    return
                finished.put((item, function(item)))
        except BaseException as error:
            finished.put(error)

    for _ in range(min(workers, len(items))):
        threading.Thread(target=work, daemon=True).start()
    try:
        for left in range(len(items), 0, -1):
            if left > BATCH and finished.empty():
                time.sleep(GATHER_SECONDS)  # Waking for a few results at once takes less CPU than waking for each.
            if isinstance(result := finished.get(), BaseException):
                raise result
            yield result
    finally:
        stopped.set()
