"""The progress line, on a real pseudo-terminal."""

import os
import re
import subprocess
import sys
from contextlib import suppress

import pytest

BLOCKING_SCRIPT = """
import sys
from gssl_graph.cli import erase_progress, progress
from gssl_graph.utils import report_progress

progress._INITIAL_DELAY_SECONDS = 0
with progress.show_progress():
    report_progress("solving", 0.5)
    sys.stdin.read()
    erase_progress()
    print("Done")
"""
DEMO_SCRIPT = """
import sys
from gssl_graph.cli import main, progress

progress._INITIAL_DELAY_SECONDS = 3600
main(["demo"])
print("tqdm" in sys.modules)
"""


def run_in_terminal(script, terminal_size=(24, 80), until=b""):
    """Run `script` and return its output. Its stdin is closed once it has printed `until`."""
    master_fd, slave_fd = pytest.importorskip("pty").openpty()
    pytest.importorskip("termios").tcsetwinsize(slave_fd, terminal_size)
    output = b""
    streams = {"stdin": subprocess.PIPE, "stdout": slave_fd, "stderr": slave_fd}
    with subprocess.Popen([sys.executable, "-c", script], **streams) as process:
        os.close(slave_fd)
        with suppress(OSError):  # Linux raises EIO when the terminal is closed.
            while chunk := os.read(master_fd, 4096):
                output += chunk
                if until in output:
                    process.stdin.close()
    os.close(master_fd)
    return output.decode()


@pytest.mark.parametrize("terminal_size", [(24, 80), (0, 0)])
def test_progress_bar_updates_elapsed_time_and_is_erased(terminal_size):
    before, _, after = run_in_terminal(
        BLOCKING_SCRIPT, terminal_size, until=b"solving, 1 s"
    ).partition("Done")
    *_, last_line, blank_line, remainder = before.split("\r")
    assert re.fullmatch(r" 50% \|.{20}\| solving, \d+ s *", last_line)
    assert (blank_line, remainder, after) == (" " * len(last_line), "", "\r\n")
    assert "\n" not in before


def test_short_run_shows_no_progress_and_does_not_import_tqdm():
    output = run_in_terminal(DEMO_SCRIPT)
    assert (output[:13], output.split()[-1]) == ("A karate club", "False")


def test_progress_is_not_written_to_pipe():
    script = DEMO_SCRIPT.replace("3600", "0")
    process = subprocess.run([sys.executable, "-c", script], capture_output=True)
    assert (process.stdout[:13], process.stderr) == (b"A karate club", b"")
