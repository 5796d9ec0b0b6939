"""Times a call in a subprocess, to enforce a timeout and measure peak memory. Linux only."""

import ctypes
import multiprocessing
import os
import platform
import re
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from time import perf_counter
from typing import Any

_MEASUREMENT_SCRIPT = """
import resource, subprocess, sys, time
started = time.perf_counter()
subprocess.run(sys.argv[1:], check=True)
print(time.perf_counter() - started)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


@dataclass(frozen=True)
class Measurement:
    seconds: float
    megabytes: float
    """The peak memory, less the memory of the process before the call."""
    output: Any


def read_memory_megabytes(field: str) -> float:
    """Return a memory `field` of /proc/self/status, such as VmRSS, in MB."""
    return int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def measure_call(
    call: Callable[[], Any],
    evaluate: Callable[[Any], Any] = lambda _: None,
    timeout: float | None = None,
) -> Measurement | None:
    """Time `call`, and pass its result to `evaluate`. Return None after `timeout` seconds."""
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)

    def run_in_child() -> None:
        ctypes.CDLL(None).malloc_trim(0)  # Otherwise reused heap memory is not counted.
        Path("/proc/self/clear_refs").write_text("5")  # Resets the peak RSS.
        baseline_megabytes = read_memory_megabytes("VmRSS")
        started = perf_counter()
        result = call()
        sender.send((perf_counter() - started, read_memory_megabytes("VmHWM") - baseline_megabytes))
        sender.send(evaluate(result))

    process = context.Process(target=run_in_child)
    process.start()
    sender.close()
    try:
        return Measurement(*receiver.recv(), receiver.recv()) if receiver.poll(timeout) else None
    finally:
        process.kill()
        process.join()


def measure_command(*command: object) -> Measurement:
    """Time a whole process, including imports. `Measurement.output` is its stdout."""
    # A child inherits its parent's peak RSS, so a small intermediate process starts the command.
    report = subprocess.check_output(
        [sys.executable, "-c", _MEASUREMENT_SCRIPT, *map(str, command)], text=True
    )
    *output_lines, seconds, peak_kilobytes = report.splitlines()
    return Measurement(float(seconds), int(peak_kilobytes) / 1024, "\n".join(output_lines))


def describe_hardware() -> str:
    """Return the processor model, the core count and the Python version."""
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    processor = model[1] if model else platform.machine()
    return f"{processor}, {len(os.sched_getaffinity(0))} cores, Python {platform.python_version()}"


def print_row(*cells: object) -> None:
    """Print one row of a Markdown table."""
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_header(*cells: str) -> None:
    print()
    print_row(*cells)
    print("|" + "---|" * len(cells))
