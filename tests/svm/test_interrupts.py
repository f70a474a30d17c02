import signal
import subprocess
import sys
import time

import numpy as np
import pytest

# One stage is warmed up, announced, and then given steps without end. The other is cut short.
COMMAND = """
import signal, sys
from kdsl.cli.app import run_process
from kdsl.svm import learners, training

def solver(engine, max_iter, cancelled, make=training.Decomposition):
    return make(engine, endless("solver"), cancelled)

def folds(*args, run=learners.cross_validate, **options):
    run(*args, **options | {"max_iter": 1})
    return run(*args, **options | {"max_iter": endless("calibration")})

def endless(stage):
    if stage == STAGE:
        print(stage, flush=True)
    return 10**15 if stage == STAGE else 1000

STAGE = sys.argv.pop()
training.Decomposition, learners.cross_validate = solver, folds
signal.signal(signal.SIGINT, signal.default_int_handler)
run_process()
"""


@pytest.mark.skipif(sys.platform == "win32", reason="sends SIGINT")
@pytest.mark.parametrize("stage", ["calibration", "solver"])
def test_ctrl_c_ends_the_fit_command_within_a_second(stage, tmp_path):
    rng, rows = np.random.default_rng(0), tmp_path / "rows.csv"
    table = np.column_stack([rng.normal(50, 10, (1500, 10)), rng.integers(2, size=1500)])
    np.savetxt(rows, table, "%g", ",", header="a,b,c,d,e,f,g,h,i,j,label", comments="")
    command = [sys.executable, "-c", COMMAND, "fit", "poly(3)", rows, "-o", tmp_path / "model.kdsl", stage]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout.readline().strip() == stage
            time.sleep(1)
            process.send_signal(signal.SIGINT)
            assert process.wait(1) == 130
        finally:
            process.kill()
