"""Data parallelism under `accelerate launch`. Results are sent to the main process, so no common disk is needed."""

import atexit
import gc
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from datetime import timedelta
from importlib import import_module
from itertools import islice
from typing import Any

import torch
import torch.distributed as dist
from tqdm.auto import tqdm

TIMEOUT_SECONDS = 24 * 3600  # The other ranks wait while the main process uploads, which may take hours.


def get_world_size() -> int:
    return int(os.environ.get("WORLD_SIZE", 1))


def get_local_world_size() -> int:
    return int(os.environ.get("LOCAL_WORLD_SIZE", 1))


def get_rank() -> int:
    return int(os.environ.get("RANK", 0)) if get_world_size() > 1 else 0


def is_main_process() -> bool:
    return get_rank() == 0


def init_process_group(device: torch.device) -> None:
    """Initialize the process group, if there are several processes. Call it before any collective operation."""
    if get_world_size() > 1 and not dist.is_initialized():
        from accelerate import PartialState

        import_module("torch.distributed.nn")  # A later import would bind the group in its default arguments.
        state = PartialState(cpu=device.type == "cpu", timeout=timedelta(seconds=TIMEOUT_SECONDS))

        @atexit.register
        def destroy_process_group() -> None:
            """Stop the group's threads, which can abort an exiting process and run while the group is referenced."""
            gc.collect()
            state.destroy_process_group()


def broadcast_from_main[Result](compute: Callable[[], Result]) -> Result:
    """Call `compute` on the main process, and return its result on every process."""
    objects: list[Any] = [compute() if is_main_process() else None]
    if get_world_size() > 1:
        dist.broadcast_object_list(objects)
    return objects[0]


@contextmanager
def enter_on_main[Result](context: Callable[[], AbstractContextManager[Result]]) -> Iterator[Result | None]:
    """Enter `context()` on the main process only, and yield its value on every process."""
    with context() if is_main_process() else nullcontext() as value:
        yield broadcast_from_main(lambda: value)


def map_distributed[Item, Result](
    process_item: Callable[[Item], Result], items: Iterable[Item]
) -> Iterator[tuple[Item, Result]]:
    """Divide `items` among the processes, and yield each with its result, in order, on the main process only."""
    iterator = iter(items)
    with ThreadPoolExecutor(1) as reader:  # Prefetches the next group.
        next_group = reader.submit(list, islice(iterator, get_world_size()))
        while group := next_group.result():
            next_group = reader.submit(list, islice(iterator, get_world_size()))
            results: list[Any] = [process_item(group[get_rank()]) if get_rank() < len(group) else None]
            if get_world_size() > 1:
                local_result = results[0]
                results = [None] * get_world_size()
                dist.gather_object(local_result, results if is_main_process() else None)
            if is_main_process():
                yield from zip(group, results, strict=False)


def create_progress_bar(description: str, total: int | None, unit: str) -> tqdm:
    """Create a progress bar on standard error, which the main process shows after one second."""
    min_interval = 0.1 if sys.stderr.isatty() or "ipykernel" in sys.modules else 10  # A log file keeps every redraw.
    return tqdm(
        desc=description,
        total=total,
        unit=f" {unit}",
        delay=1,
        mininterval=min_interval,
        leave=False,
        disable=not is_main_process(),
    )
