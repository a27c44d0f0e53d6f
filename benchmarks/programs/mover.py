"""Runs one `crux` command, then prints the process's peak resident size in KiB."""

import re
import sys
from pathlib import Path

from crux.transports.cli import app

if __name__ == "__main__":
    app(sys.argv[1:], standalone_mode=False)
    print(*re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text()))
