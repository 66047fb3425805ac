"""A standalone Spark cluster on loopback, and a driver for it in a process of its own."""

import multiprocessing
import os
import re
import subprocess
import sys
import sysconfig
import traceback
import venv
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from importlib.metadata import distributions
from pathlib import Path

import pyspark.sql

from tests.cluster.processes import PATIENCE, serving

ROOT = Path(__file__).parents[2]
SPARK_HOME = Path(pyspark.__file__).parent
UNSHARE = ["unshare", "--mount", *(["--map-root-user"] if os.getuid() else [])]
JAVA = Path(os.environ["JAVA_HOME"], "bin/java") if os.getenv("JAVA_HOME") else "java"
_NOT_INHERITED = ("PYTHON", "PYSPARK", "SPARK", "HADOOP", "AWS")
ENVIRONMENT = {name: value for name, value in os.environ.items() if not name.startswith(_NOT_INHERITED)}
ENVIRONMENT |= {
    "SPARK_HOME": str(SPARK_HOME),
    "SPARK_SCALA_VERSION": next(SPARK_HOME.glob("jars/spark-core_*")).name[11:15],
    "AWS_EC2_METADATA_DISABLED": "true",
    "SPARK_LOCAL_IP": "127.0.0.1",
    "PYSPARK_DRIVER_PYTHON": sys.executable,
    "JAVA_TOOL_OPTIONS": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",  # Many short-lived JVMs share a few cores.
}
SETTINGS = {"spark.executor.cores": "1", "spark.executor.memory": "512m", "spark.ui.enabled": "false"}
SETTINGS |= {"spark.sql.shuffle.partitions": "2", "spark.ui.showConsoleProgress": "false", "spark.log.level": "WARN"}


def as_flags(settings):
    return [f"--conf={name}={value}" for name, value in settings.items()]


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


def submit(master, python, job, *arguments, package=ROOT, settings=None, environment=None):
    """Run a script of jobs/, and give its output. Only the driver has the package, unless it is a zip."""
    pythons = {"spark.pyspark.python": python, "spark.pyspark.driver.python": sys.executable}
    flags = as_flags(SETTINGS | pythons | (settings or {}))
    flags += [f"--py-files={package}"] if package.is_file() else []
    done = subprocess.run(
        [SPARK_HOME / "bin/spark-submit", f"--master={master}", *flags, ROOT / f"jobs/{job}.py", *arguments],
        env=ENVIRONMENT | (environment or {}) | ({} if package.is_file() else {"PYTHONPATH": str(package)}),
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
        self.folder, self.python, self._servers = folder, python, ExitStack()
        self.url, self.workers = None, []

    def start(self):
        (self.folder / "disk").mkdir()
        _, log = self._start([], "master.Master", "elected leader", "--host", "127.0.0.1")
        self.url = re.search(r"master at (spark://\S+:\d+)", log.read_text())[1]
        # Spark speculates only on another host, so the two go by different names.
        self.workers = [self.add_worker("127.0.0.1"), self.add_worker("localhost")]

    def add_worker(self, host):
        disk = self.folder / "disk"
        script = 'mount -t tmpfs -o size=32m tmpfs "$0" && SPARK_LOCAL_DIRS="$0" exec "$@"'
        flags = ["--host", host, "--cores", "1", "--memory", "1g", "--work-dir", self.folder / "work", self.url]
        pid, _ = self._start([*UNSHARE, "sh", "-c", script, disk], "worker.Worker", "Starting Spark worker", *flags)
        return Worker(pid, disk)

    def stop(self):
        self._servers.close()

    def _start(self, prefix, role, sign, *flags):
        log = self.folder / f"{role}.{len(list(self.folder.glob('*.log')))}.log"
        command = [SPARK_HOME / "bin/spark-class", f"org.apache.spark.deploy.{role}", "--port", "0"]
        server = serving([*prefix, *command, "--webui-port", "0", *flags], ENVIRONMENT, log, sign)
        return self._servers.enter_context(server), log


class Driver:
    """Calls functions of a session. One process can have one session only, and the tests' own has `spark`.

    With `spark.remote` as its only setting, it is a Spark Connect client.
    """

    def __init__(self, folder, python, settings, environment=None):
        settings = settings if "spark.remote" in settings else SETTINGS | settings
        self._set_up = folder, settings, ENVIRONMENT | {"PYSPARK_PYTHON": python} | (environment or {})
        self.restart()

    def restart(self):
        self._pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _start_session, self._set_up)

    def __call__(self, function, *arguments):
        return self._pool.submit(_call, function, arguments).result(PATIENCE)

    def stop(self):
        for process in list(self._pool._processes.values()):
            process.kill()  # Its JVM then stops, even if a test left a job running.
        self._pool.shutdown()


def _start_session(folder, settings, environment):
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    pyspark.sql.SparkSession.builder.config(map=settings).getOrCreate()


def _call(function, arguments):
    try:
        return function(pyspark.sql.SparkSession.active(), *arguments)
    except BaseException:
        raise AssertionError(traceback.format_exc()) from None  # Spark's own errors cannot be pickled.
