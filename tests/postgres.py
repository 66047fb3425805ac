"""A PostgreSQL server for the tests."""

import glob
import os
import shutil
import subprocess
import tempfile

import pytest


@pytest.fixture(scope="session")
def psql():
    """Runs a script in a server of our own, which listens only on a socket in a private folder."""
    if not (found := sorted(glob.glob("/usr/lib/postgresql/*/bin/initdb"))):
        pytest.skip("PostgreSQL is not installed")
    programs, user = os.path.dirname(found[-1]), "postgres" if os.getuid() == 0 else None
    with tempfile.TemporaryDirectory() as folder:
        if user:  # The server refuses to run as root.
            shutil.chown(folder, user)

        def run(program, *arguments, script=None):
            command = [f"{programs}/{program}", *arguments]
            done = subprocess.run(command, input=script, user=user, cwd=folder, text=True, capture_output=True)
            assert not done.returncode, done.stderr
            return done.stdout

        run("initdb", "--no-sync", "-E", "UTF8", "-D", "data")
        run("pg_ctl", "-D", "data", "-l", "log", "-o", f"-c listen_addresses= -k {folder}", "start")
        yield lambda script: run(
            "psql", "-XqA", "--csv", "-v", "ON_ERROR_STOP=1", "-h", folder, "postgres", script=script
        )
        run("pg_ctl", "-D", "data", "-m", "immediate", "stop")
