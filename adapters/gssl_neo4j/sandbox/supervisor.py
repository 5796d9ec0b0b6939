"""Runs a server or a worker while stdin is open, so that it never outlives the parent process.

Usage: `supervisor.py HOME COMMAND...`. The parent writes SHUT_DOWN or KILL to stdin. End of file
means that the parent died, so the directory HOME is deleted too.
"""

import os
import shutil
import subprocess
import sys
from contextlib import suppress
from threading import Event, Thread

SHUT_DOWN = b"s"
KILL = b"k"

_SHUTDOWN_TIMEOUT_SECONDS = 60


def supervise_process(home: str, command: list[str]) -> None:
    process = subprocess.Popen(command, stdin=subprocess.DEVNULL)
    is_orphaned = Event()

    def wait_for_stop_request() -> None:
        request = os.read(sys.stdin.fileno(), 1)
        if not request:
            is_orphaned.set()
        if request == SHUT_DOWN:
            process.terminate()
            with suppress(subprocess.TimeoutExpired):
                process.wait(_SHUTDOWN_TIMEOUT_SECONDS)
        process.kill()

    Thread(target=wait_for_stop_request, daemon=True).start()
    process.wait()
    if is_orphaned.is_set():
        shutil.rmtree(home, ignore_errors=True)


if __name__ == "__main__":
    supervise_process(sys.argv[1], sys.argv[2:])
