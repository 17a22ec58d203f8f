"""Runs a check in a fresh interpreter, for state that cannot be undone in this one."""

import json
import os
import subprocess
import sys
import traceback


def call_in_new_process(function, **environment):
    """Returns what a module-level function returns there, which must be JSON."""
    program = (
        f"import json; from {function.__module__} import {function.__name__} as function; "
        "print(json.dumps(function()))"
    )
    path = os.pathsep.join(os.path.abspath(entry) for entry in sys.path)
    result = subprocess.run(
        [sys.executable, "-c", program],
        env=os.environ | {"PYTHONPATH": path} | environment,
        capture_output=True,
        text=True,
        timeout=300,
        check=False,
    )
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout.splitlines()[-1])


def call_each_in_a_fork(checks):
    """For many checks that share slow imports. Returns each one's traceback, or "" if it passed."""
    failures = {}
    for name, check in checks.items():
        reader, writer = os.pipe()
        if (child := os.fork()) == 0:
            try:
                check()
            except BaseException:
                os.write(writer, traceback.format_exc().encode())
            os._exit(0)
        os.close(writer)
        with open(reader) as pipe:
            report = pipe.read()
        _, status = os.waitpid(child, 0)
        failures[name] = report or (f"ended with status {status}" if status else "")
    return failures
