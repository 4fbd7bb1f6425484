"""Doing several jobs at once, each in a thread with workers of its own."""

import contextlib
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from harness.pipeline.context import RunContext
from harness.suite.model import Tree

_Job = TypeVar("_Job")
_Result = TypeVar("_Result")


def work_together(
    work: Callable[[_Job, RunContext], _Result],
    jobs: Sequence[tuple[_Job, Tree | None]],
    context: RunContext,
    at_once: int,
    when_interrupted: Callable[[], None] = lambda: None,
) -> list[_Result]:
    """Each job comes with the tree of its Python. Ctrl-C calls `when_interrupted`, and then ends all the workers."""

    def do(job: _Job, fresh: RunContext) -> _Result:
        with contextlib.closing(fresh.supervisor):
            return work(job, fresh)

    with contextlib.ExitStack() as stack:
        contexts = [stack.enter_context(context.with_fresh_workers(tree, is_alone=False)) for _, tree in jobs]
        threads = ThreadPoolExecutor(at_once)
        stack.callback(threads.shutdown, cancel_futures=True)
        try:
            return list(threads.map(do, [job for job, _ in jobs], contexts))
        except KeyboardInterrupt:
            when_interrupted()
            for fresh in contexts:
                fresh.supervisor.stop()
            raise
