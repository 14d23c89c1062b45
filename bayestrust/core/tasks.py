"""Cancelling a running task, and reporting its progress."""

from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any


class Cancelled(BaseException):
    """Ends a task whose result nobody waits for any more."""


@dataclass
class TaskContext:
    """What a running task shares with its caller: cancellation, cores and progress."""

    cancelled: Callable[[], bool]
    cores: int = 1
    advance: Callable[[int], None] = lambda steps: None
    steps_left: int = 0

    def run[T](self, function: Callable[..., T], *arguments: Any) -> T:
        token = current_task.set(self)
        try:
            checkpoint(0)
            result = function(*arguments)
            self.advance(self.steps_left)
            return result
        finally:
            current_task.reset(token)


current_task: ContextVar[TaskContext | None] = ContextVar("current_task", default=None)


def checkpoint(steps: int = 1) -> None:
    """Call between the kernel calls of a long task: moves the bar, and ends a cancelled task."""
    if (task := current_task.get()) is None:
        return
    if task.cancelled():
        raise Cancelled
    if steps := min(steps, task.steps_left):
        task.steps_left -= steps
        task.advance(steps)
