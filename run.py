"""Set up and run gssl-graph from a clone. Needs only Python 3.15 or later.

python run.py demo               label a built-in graph
python run.py test [ARGS]        run the tests in parallel; ARGS go to pytest
python run.py check              run ruff, mypy and the import contracts
python run.py docs               write the API reference, and build the site in build/site
python run.py benchmark [ARGS]   run the benchmarks
"""

import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
SCRIPTS = VENV / ("Scripts" if os.name == "nt" else "bin")
PYTHON = SCRIPTS / ("python.exe" if os.name == "nt" else "python")
MIN_PYTHON_VERSION = (3, 15)

# Each task's optional dependency group, and its steps. The user's arguments go to the last step.
TASKS = {
    "demo": (None, [[PYTHON, "-m", "gssl_graph", "demo"]]),
    "test": (
        "dev",
        [[PYTHON, "-m", "pytest", "-n", "auto", "--dist", "loadgroup", "--no-loadscope-reorder"]],
    ),
    "check": (
        "dev",
        [
            [PYTHON, "-m", "ruff", "check"],
            [PYTHON, "-m", "ruff", "format", "--check"],
            [PYTHON, "-m", "mypy"],
            [SCRIPTS / "lint-imports"],
        ],
    ),
    "docs": (
        "dev",
        [
            [PYTHON, "docs/reference.py"],
            [
                PYTHON,
                "-m",
                "sphinx",
                "-q",
                "-W",
                "--keep-going",
                "-E",
                "-c",
                "docs",
                ".",
                "build/site",
            ],
        ],
    ),
    "benchmark": ("benchmarks", [[PYTHON, "-m", "benchmarks"]]),
}


def install_project(extra):
    """Install the project in .venv, unless this pyproject.toml is installed there already."""
    stamp_path = VENV / f"installed-{extra or 'base'}"
    # An editable install records its directory, so a moved clone is reinstalled.
    install_hash = hashlib.sha256(bytes(ROOT) + (ROOT / "pyproject.toml").read_bytes()).hexdigest()
    if PYTHON.exists() and stamp_path.exists() and stamp_path.read_text() == install_hash:
        return
    print(f"Installing gssl-graph in {VENV} ...", file=sys.stderr, flush=True)
    if not PYTHON.exists() or not any(SCRIPTS.glob("pip*")):
        venv.create(VENV, with_pip=True, clear=not PYTHON.exists(), symlinks=os.name != "nt")
    install_command = [PYTHON, "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
    if subprocess.call([*install_command, "--editable", f".[{extra}]" if extra else "."], cwd=ROOT):
        sys.exit("pip install failed; see its output above.")
    stamp_path.write_text(install_hash)
    (VENV / "installed-base").write_text(install_hash)


def main(arguments):
    if sys.version_info < MIN_PYTHON_VERSION:
        sys.exit(f"gssl-graph needs Python 3.15 or later; this is {sys.version.split()[0]}.")
    if not arguments or arguments[0] not in TASKS:
        print(__doc__)
        return 0 if arguments[:1] in (["-h"], ["--help"]) else 2
    extra, (*first_steps, last_step) = TASKS[arguments[0]]
    install_project(extra)
    # A failing step does not stop the others, so that one run reports every failure.
    exit_codes = [
        subprocess.call(step, cwd=ROOT) for step in [*first_steps, last_step + arguments[1:]]
    ]
    return next(filter(None, exit_codes), 0)


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1:]))
    except KeyboardInterrupt:
        sys.exit(130)
