import os
import subprocess
import sys
from pathlib import Path

PATHCAMP = str(Path(sys.executable).with_name("pathcamp"))


def run(*arguments, **environment):
    """The installed command, in a process of its own."""
    command = [PATHCAMP, *map(str, arguments)]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, timeout=600)
