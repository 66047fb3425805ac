"""Servers in processes of their own."""

import os
import signal
import socket
import subprocess
import time
from contextlib import contextmanager, suppress

PATIENCE = 600


def wait_for(condition):
    deadline = time.monotonic() + PATIENCE
    while not (found := condition()):
        assert time.monotonic() < deadline, "Gave up waiting."
        time.sleep(0.1)
    return found


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def serving(command, environment, log, sign):
    """Runs a server in its log's folder, and gives its process id once the log holds `sign`."""
    with log.open("w") as output:
        process = subprocess.Popen(
            command, env=environment, cwd=log.parent, stdout=output, stderr=output, start_new_session=True
        )
    try:
        wait_for(lambda: sign in log.read_text() or process.poll() is not None)
        assert process.poll() is None, log.read_text()[-5000:]
        yield process.pid
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
