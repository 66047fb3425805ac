import shutil
import subprocess

import pytest
from standalone import UNSHARE, Cluster, bare_python

pytest.register_assert_rewrite("mishaps")


@pytest.fixture(scope="session")
def workers_python(tmp_path_factory):
    return bare_python(tmp_path_factory.mktemp("python"))


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, workers_python):
    folder = tmp_path_factory.mktemp("cluster")
    trial = [*UNSHARE, "mount", "-t", "tmpfs", "tmpfs", folder]
    if not shutil.which("unshare") or subprocess.run(trial, capture_output=True, check=False).returncode:
        pytest.skip("giving each worker a private disk needs `unshare --mount`, which is not permitted here")
    cluster = Cluster(folder, workers_python)
    try:
        cluster.start()
        yield cluster
    finally:
        cluster.stop()
