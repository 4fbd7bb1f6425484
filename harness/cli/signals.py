"""SIGTERM and a hang-up stop a command as Ctrl-C does, so a cancelled job or a dropped connection keeps its results."""

import os
import signal
import time

_SECONDS_TO_SAVE = 5.0


def stop_on_signals() -> None:
    terminals = [descriptor for descriptor in (1, 2) if os.isatty(descriptor)]
    saving_until = 0.0

    def terminate(*_: object) -> None:
        # Shells, timeout and systemd send several signals at once. The later ones must not cut the saving short.
        nonlocal saving_until
        if time.monotonic() >= saving_until:
            saving_until = time.monotonic() + _SECONDS_TO_SAVE
            raise KeyboardInterrupt(signal.SIGTERM)

    def hang_up(*_: object) -> None:
        # Writing to a terminal that is gone fails, and the progress bar does so before any file is written.
        nowhere = os.open(os.devnull, os.O_WRONLY)
        for descriptor in terminals:
            os.dup2(nowhere, descriptor)
        os.close(nowhere)
        signal.raise_signal(signal.SIGTERM)  # for which a fleet's servers have a handler of their own

    signal.signal(signal.SIGTERM, terminate)
    if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:  # as it is under nohup
        signal.signal(signal.SIGHUP, hang_up)
