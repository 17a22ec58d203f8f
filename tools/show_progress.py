"""Runs a build with one line of progress, and shows its output only if it fails.

Usage: python tools/show_progress.py TITLE COMMAND...
"""

import re
import subprocess
import sys
import time

# ninja prints "[3/19] c++ ..." for each file that it has compiled.
COMPILED = re.compile(r"\[\d+/\d+\] ")
OUR_MESSAGE = "interp_ext: "


def run(title: str, command: list[str]) -> int:
    start, compiled, output = time.monotonic(), 0, []
    print(f"{title} ...", end="", flush=True)
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace"
    ) as build:
        for line in build.stdout or ():
            if not COMPILED.match(line):
                output.append(line)
                continue
            compiled += 1
            if sys.stdout.isatty():
                print(f"\r{title} ... {compiled} files", end="", flush=True)
    print(f" {'FAILED' if build.returncode else 'done'} in {time.monotonic() - start:.0f} s")
    sys.stdout.writelines(x for x in output if build.returncode or x.startswith(OUR_MESSAGE))
    return build.returncode


if __name__ == "__main__":
    sys.exit(run(sys.argv[1], sys.argv[2:]))
