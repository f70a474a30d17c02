import os
import subprocess
import sys


def run_python(code, **env):
    """What the code prints in a new process."""
    command = [sys.executable, "-c", code]
    done = subprocess.run(command, env=os.environ | env, capture_output=True, text=True, timeout=200)
    assert not done.returncode, done.stderr
    return done.stdout
