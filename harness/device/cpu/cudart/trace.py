"""What a trace of a launcher has found. The parent process reads it, so this imports nothing heavy."""

from dataclasses import dataclass

from harness.results import Reason
from harness.suite.plan import PlannedLaunch


@dataclass(frozen=True)
class Trace:
    launches: tuple[PlannedLaunch, ...] = ()  # those that differ, less their arguments
    is_complete: bool = False  # it ends where the launcher fails, or needs a result or a GPU
    failure: tuple[Reason, str] | None = None
    calls: str = ""  # a digest of them, with their arguments
    is_proof: bool = False  # whether they alone decide its results and its time
    cause: str | None = None  # why the runtime has refused a call, if that has made it fail
    beyond: Reason | None = None  # if the cause is a limit of the GPU, the reason that a launch would get
