"""Uses the package as users do. MPIRUN names the launcher."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import shoal

EXAMPLES = Path(__file__).resolve().parents[2] / "apps" / "examples"


def python_command(script, *arguments, ranks=None):
    launcher = [os.environ.get("MPIRUN", "mpirun"), "-n", str(ranks)] if ranks else []
    return [*launcher, sys.executable, "-c", textwrap.dedent(script), *map(str, arguments)]


def run_python(script, *arguments, ranks=None, status=0, **options):
    """Runs a script in a process of its own, or on some ranks. It may import the modules beside this one."""
    paths = [str(Path(__file__).parent), os.environ.get("PYTHONPATH", "")]
    done = subprocess.run(
        python_command(script, *arguments, ranks=ranks),
        env=os.environ | {"PYTHONPATH": os.pathsep.join(paths)},
        capture_output=True,
        text=True,
        timeout=300,
        check=False,
        **options,
    )
    assert status is None or done.returncode == status, done.stderr
    return done


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    try:
        shoal._loading.native.site_of_ranks(request.param)
    except shoal.InputError as error:
        pytest.skip(str(error))
    return request.param
