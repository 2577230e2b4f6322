"""Starts the scripts, and looks at what they leave."""

import json
import os
import shlex
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
SCRIPTS = ROOT / "scripts"
MINIMAL = ROOT / "apps" / "examples" / "minimal.toml"
PATIENCE = 240

NO_PAUSES = {"supervisor.PAUSES_SECONDS": (0,)}


def wait_for(condition, what):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, f"waited in vain for {what}"
        time.sleep(0.01)
    return result


def mpirun_passes_signals_on():
    rank = "trap 'echo passed; exit' USR1; kill -USR1 $PPID; sleep 3 & wait"
    command = [os.environ.get("MPIRUN", "mpirun"), "-n", "1", "sh", "-c", rank]
    return "passed" in subprocess.run(command, capture_output=True, text=True, check=False).stdout


def is_running(process_id):
    try:
        return Path(f"/proc/{process_id}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def write_program(path, body):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return path


def job_on(data, *assignments):
    usual = [f"data.train={data}", "train.batch_size=16"]
    return [MINIMAL, "--device=cpu", *(f"--set={assignment}" for assignment in [*usual, *assignments])]


def losses_of(run):
    *whole_lines, _ = (run / "metrics.jsonl").read_text().split("\n")  # The run may be writing.
    lines = map(json.loads, whole_lines)
    return {line["step"]: line["loss"] for line in lines if line["split"] == "train"}


def saved_step(run):
    latest = run / "checkpoints" / "latest"
    return int(latest.resolve().name.removeprefix("step-")) if latest.exists() else 0


def placements_of(run):
    records = sorted(run.glob("logs/attempt-*/attempt.json"))
    return [json.loads(record.read_text())["ranks_of_hosts"] for record in records]


class Started:
    """A command in the background."""

    def __init__(self, command, shell):
        number = len(shell.started)
        self._output = shell.folder / f"output-{number}"
        self._errors = shell.folder / f"errors-{number}"
        with self._output.open("w") as output, self._errors.open("w") as errors:
            self.process = subprocess.Popen(
                [*shell.prefix, *map(str, command)],
                cwd=shell.folder,
                env=shell.environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=errors,
                start_new_session=True,
            )

    @property
    def output(self):
        return self._output.read_text()

    @property
    def errors(self):
        return self._errors.read_text()

    def wait_for(self, condition, what):
        wait_for(lambda: condition() or self.process.poll() is not None, what)
        assert condition(), f"it ended before {what}:\n{self.errors}"

    def ends_with(self, status):
        assert self.process.wait(PATIENCE) == status, self.errors
        return self


class Shell:
    """A working directory and an environment, perhaps on one of the tests' hosts."""

    def __init__(self, folder, environment):
        self.folder = folder
        self.environment = environment
        self.prefix = []
        self.started = []
        self.run = folder / "run"

    def start(self, *command):
        self.started.append(Started(command, self))
        return self.started[-1]

    def launch(self, *arguments, limits=None):
        return self._script("launch", [*arguments, "--out", self.run], limits or {})

    def sweep(self, *arguments):
        return self._script("sweep", [*arguments, "--out", self.run], {})

    def train_alone(self, job):
        self.start(self.environment["SHOAL"], "train", *job, "--out", "alone").ends_with(0)
        return self.folder / "alone"

    def install(self, name, body):
        write_program(self.folder / "bin" / name, body)
        self.environment["PATH"] = f"{self.folder / 'bin'}:{self.environment['PATH']}"

    def close(self):
        for started in self.started:
            started.process.kill()
            started.process.wait()

    def _script(self, name, arguments, limits):
        """`limits` shortens the waits that are constants of the launcher."""
        if not limits:
            return self.start(sys.executable, SCRIPTS / name, *arguments)
        lines = [
            "import runpy, sys",
            f"sys.path.insert(0, {str(SCRIPTS)!r})",
            f"import cluster.{name}_command",
        ]
        for constant, value in limits.items():
            lines += [f"assert cluster.{constant}", f"cluster.{constant} = {value!r}"]
        lines.append(f"runpy.run_path({str(SCRIPTS / name)!r})")
        return self.start(sys.executable, "-c", "\n".join(lines), *arguments)


class StandIn:
    """Takes the program's place, to fail in ways and at moments that a test chooses."""

    def __init__(self, shell):
        self._shell = shell
        self._path = shell.folder / "stand-in"
        self._program = shell.environment["SHOAL"]
        shell.environment["SHOAL"] = str(self._path)

    def does(self, body):
        """`body` is shell code, with $run, $rank and $attempt, `save STEP`, and `linger`."""
        preamble = f"""
            [ "$1" = plan ] && exec {shlex.quote(self._program)} "$@"
            for word in "$@"; do case $word in --out=*) run=${{word#--out=}} ;; esac; done
            rank=$OMPI_COMM_WORLD_RANK
            attempt=$(ls "$run/logs" | wc -l)
            save() {{ mkdir -p "$run/checkpoints/step-$1"; }}
            linger() {{
              echo $$ >"$run/.pid-$attempt-$rank" && mv "$run/.pid-$attempt-$rank" "$run/pid-$attempt-$rank"
              echo lingering >&2
              while :; do sleep 0.05; done
            }}
        """
        write_program(self._path, preamble + body)

    def lingering(self):
        return [int(path.read_text()) for path in sorted(self._shell.run.rglob("pid-*"))]

    def wait_until_gone(self):
        assert self.lingering()
        wait_for(lambda: not any(map(is_running, self.lingering())), "the ranks to be gone")
