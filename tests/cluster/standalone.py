"""A standalone Spark cluster on loopback, and a driver for it in a process of its own."""

import multiprocessing
import os
import re
import signal
import subprocess
import sys
import sysconfig
import time
import traceback
import venv
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import distributions
from pathlib import Path

import pyspark.sql

ROOT = Path(__file__).parents[2]
SPARK_HOME = Path(pyspark.__file__).parent
UNSHARE = ["unshare", "--mount", *(["--map-root-user"] if os.getuid() else [])]
PATIENCE = 600
ENVIRONMENT = {name: value for name, value in os.environ.items() if not name.startswith(("PYTHON", "PYSPARK", "SPARK"))}
ENVIRONMENT |= {
    "SPARK_HOME": str(SPARK_HOME),
    "SPARK_SCALA_VERSION": next(SPARK_HOME.glob("jars/spark-core_*")).name[11:15],
    "SPARK_LOCAL_IP": "127.0.0.1",
    "PYSPARK_DRIVER_PYTHON": sys.executable,
    "JAVA_TOOL_OPTIONS": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",  # Many short-lived JVMs share a few cores.
}
SETTINGS = {"spark.executor.cores": "1", "spark.executor.memory": "512m", "spark.ui.enabled": "false"}
SETTINGS |= {"spark.sql.shuffle.partitions": "2", "spark.ui.showConsoleProgress": "false", "spark.log.level": "WARN"}


def wait_for(condition):
    deadline = time.monotonic() + PATIENCE
    while not (found := condition()):
        assert time.monotonic() < deadline, "Gave up waiting."
        time.sleep(0.1)
    return found


def bare_python(folder):
    """An interpreter that has only the four libraries that executors need, and what pandas needs."""
    venv.create(folder, symlinks=True)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": str(folder)}))
    for name in ("numpy", "scipy", "pandas", "pyarrow", "python-dateutil", "six", "pytz", "tzdata"):
        for library in distributions(name=name):
            for top in {file.parts[0] for file in library.files} - {"..", "__pycache__"}:
                with suppress(FileExistsError):
                    (packages / top).symlink_to(library.locate_file(top))
    return str(folder / "bin/python")


def submit(master, python, job, *arguments, package=ROOT):
    """Run a script of jobs/, and give its output. Only the driver has the package, unless it is a zip."""
    settings = SETTINGS | {"spark.pyspark.python": python, "spark.pyspark.driver.python": sys.executable}
    flags = [f"--conf={name}={value}" for name, value in settings.items()]
    flags += [f"--py-files={package}"] if package.is_file() else []
    done = subprocess.run(
        [SPARK_HOME / "bin/spark-submit", f"--master={master}", *flags, ROOT / f"jobs/{job}.py", *arguments],
        env=ENVIRONMENT | ({} if package.is_file() else {"PYTHONPATH": str(package)}),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=PATIENCE,
        check=False,
    )
    assert done.returncode == 0, done.stdout[-5000:]
    return done.stdout


@dataclass(frozen=True)
class Worker:
    pid: int
    mount: Path

    @property
    def disk(self):
        """Its private disk, as it sees it."""
        return Path(f"/proc/{self.pid}/root{self.mount}")

    def staged(self, pattern="/*"):
        return list(self.disk.glob(f"*/*/blockmgr-*/logit_spark-*{pattern}"))

    def executors(self):
        children = subprocess.run(["pgrep", "-P", str(self.pid), "java"], capture_output=True, check=False)
        return [int(pid) for pid in children.stdout.split()]


class Cluster:
    """Each worker has one core, and a local disk that no other process has mounted."""

    def __init__(self, folder, python):
        self.folder, self.python, self._processes = folder, python, []
        self.url, self.workers = None, []

    def start(self):
        (self.folder / "disk").mkdir()
        _, log = self._start([], "master.Master", "--host", "127.0.0.1")
        self.url = wait_for(lambda: re.search(r"master at (spark://\S+:\d+)", log.read_text()))[1]
        # Spark speculates only on another host, so the two go by different names.
        self.workers = [self.add_worker("127.0.0.1"), self.add_worker("localhost")]

    def add_worker(self, host):
        disk = self.folder / "disk"
        script = 'mount -t tmpfs -o size=32m tmpfs "$0" && SPARK_LOCAL_DIRS="$0" exec "$@"'
        flags = ["--host", host, "--cores", "1", "--memory", "1g", "--work-dir", self.folder / "work", self.url]
        pid, _ = self._start([*UNSHARE, "sh", "-c", script, disk], "worker.Worker", *flags)
        return Worker(pid, disk)

    def stop(self):
        for process in self._processes:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()

    def _start(self, prefix, role, *flags):
        log = self.folder / f"{role}.{len(self._processes)}.log"
        command = [SPARK_HOME / "bin/spark-class", f"org.apache.spark.deploy.{role}", "--port", "0"]
        with log.open("w") as output:
            process = subprocess.Popen(
                [*prefix, *command, "--webui-port", "0", *flags],
                env=ENVIRONMENT,
                cwd=self.folder,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        self._processes.append(process)
        return process.pid, log


class Driver:
    """Calls functions of a session. One process can have one session only, and the tests' own has `spark`."""

    def __init__(self, folder, python, settings):
        self._set_up = folder, python, SETTINGS | settings
        self.restart()

    def restart(self):
        self._pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _start_session, self._set_up)

    def __call__(self, function, *arguments):
        return self._pool.submit(_call, function, arguments).result(PATIENCE)

    def stop(self):
        for process in list(self._pool._processes.values()):
            process.kill()  # Its JVM then stops, even if a test left a job running.
        self._pool.shutdown()


def _start_session(folder, python, settings):
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(ENVIRONMENT, PYSPARK_PYTHON=python)
    pyspark.sql.SparkSession.builder.config(map=settings).getOrCreate()


def _call(function, arguments):
    try:
        return function(pyspark.sql.SparkSession.active(), *arguments)
    except BaseException:
        raise AssertionError(traceback.format_exc()) from None  # Spark's own errors cannot be pickled.
