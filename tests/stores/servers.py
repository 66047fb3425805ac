"""HDFS, S3 and Spark Connect servers, on free loopback ports. `make stores` runs the first two by hand."""

import os
import signal
import subprocess
import sys
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import quote

from pyarrow import fs

from tests.cluster.processes import free_port, serving
from tests.cluster.standalone import ENVIRONMENT, JAVA, SETTINGS, SPARK_HOME, as_flags
from tests.stores import programs

KEY, SECRET, REGION, BUCKET = "dummy-key", "dummy-secret", "us-east-1", "lake"


@dataclass(frozen=True)
class Hdfs:
    root: str
    folder: Path

    @property
    def settings(self):
        return {
            "spark.hadoop.dfs.replication": "1",
            # Closing a file may wait this long for the data node's report. The default is 400.
            "spark.hadoop.dfs.client.block.write.locateFollowingBlock.initial.delay.ms": "20",
            "spark.hadoop.dfs.client.block.write.locateFollowingBlock.retries": "12",
        }

    def shell(self, *arguments):
        """What `hdfs dfs ARGUMENTS` prints."""
        command = [JAVA, "-cp", f"{self.folder}:{SPARK_HOME}/jars/*", "org.apache.hadoop.fs.FsShell", *arguments]
        done = subprocess.run(command, env=ENVIRONMENT, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def upload(self, source, path):
        """Copy a local file or folder as it is, to a new path under the root. Gives its URI.

        Hadoop takes a local `.NAME.crc` for a checksum, which it checks and does not copy.
        """
        self.shell("-mkdir", "-p", f"{self.root}{Path('/', path).parent}")
        self.shell("-put", "-d", Path(source).resolve().as_uri(), f"{self.root}/{quote(path)}")
        return f"{self.root}/{path}"

    def download(self, path, target):
        """Copy a file or folder under the root to a new local path, and give that."""
        self.shell("-get", f"{self.root}/{path}", Path(target).resolve().as_uri())
        return Path(target)


@dataclass(frozen=True)
class S3:
    endpoint: str
    root: str = f"s3a://{BUCKET}"

    @property
    def settings(self):
        jars = str(programs.s3a_jars() / "*")
        s3a = {
            "endpoint": self.endpoint,
            "endpoint.region": REGION,
            "path.style.access": "true",
            "aws.credentials.provider": "org.apache.hadoop.fs.s3a.SimpleAWSCredentialsProvider",
            "access.key": KEY,
            "secret.key": SECRET,
            # Spark 4's Hadoop gives these defaults units, such as 60s, which this older S3A cannot parse.
            "connection.establish.timeout": "30000",
            "connection.timeout": "200000",
            "threads.keepalivetime": "60",
            "multipart.purge.age": "86400",
        }
        class_paths = {"spark.driver.extraClassPath": jars, "spark.executor.extraClassPath": jars}
        return class_paths | {f"spark.hadoop.fs.s3a.{name}": value for name, value in s3a.items()}

    @property
    def environment(self):
        """What leads clients other than Hadoop's here, such as pyarrow and deltalake."""
        return {
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_ALLOW_HTTP": "true",
            "AWS_REGION": REGION,
            "AWS_ACCESS_KEY_ID": KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_EC2_METADATA_DISABLED": "true",
        }

    @property
    def files(self):
        """A pyarrow file system, whose paths start with the bucket's name."""
        login = {"access_key": KEY, "secret_key": SECRET, "region": REGION}
        return fs.S3FileSystem(endpoint_override=self.endpoint, allow_bucket_creation=True, **login)

    def upload(self, source, path):
        """Copy a local file or folder as it is, to a new path under the root. Gives its URI."""
        fs.copy_files(str(Path(source).resolve()), f"{BUCKET}/{path}", destination_filesystem=self.files)
        return f"{self.root}/{path}"

    def download(self, path, target):
        """Copy a file or folder under the root to a new local path, and give that."""
        files, source = self.files, f"{BUCKET}/{path}"
        found = [files.get_file_info(source)]
        if not found[0].is_file:
            found = files.get_file_info(fs.FileSelector(source, recursive=True))
        for name in (entry.path for entry in found if entry.is_file):
            copy = Path(target, Path(name).relative_to(source))
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(files.open_input_file(name).read())
        return Path(target)


@contextmanager
def hdfs_server(folder):
    """A name node and one data node, which keep their files in `folder`."""
    hdfs = Hdfs(f"hdfs://127.0.0.1:{free_port()}", folder)
    any_port = ("namenode.http-address", "datanode.address", "datanode.ipc.address", "datanode.http.address")
    settings = {f"dfs.{name}": "127.0.0.1:0" for name in any_port} | {
        "fs.defaultFS": hdfs.root,
        "hadoop.tmp.dir": folder,
        "dfs.datanode.hostname": "127.0.0.1",
        "dfs.namenode.datanode.registration.ip-hostname-check": "false",
        "dfs.namenode.acls.enabled": "true",
        "dfs.replication": "1",
        "dfs.webhdfs.enabled": "false",
    }
    properties = (f"<property><name>{name}</name><value>{value}</value></property>" for name, value in settings.items())
    (folder / "hdfs-site.xml").write_text(f"<configuration>{''.join(properties)}</configuration>")
    (folder / "core-site.xml").write_text("<configuration/>")  # The shell insists on one.
    (folder / "log4j.properties").write_text(
        "log4j.rootLogger=INFO,out\n"
        "log4j.appender.out=org.apache.log4j.ConsoleAppender\n"
        "log4j.appender.out.layout=org.apache.log4j.SimpleLayout\n"
    )
    for name in ("hdfs", "datanode", "static"):  # The nodes do not start without their web pages' folders.
        (folder / "webapps" / name).mkdir(parents=True)

    opens = [f"--add-opens=java.base/{package}=ALL-UNNAMED" for package in ("java.lang", "java.nio", "sun.nio.ch")]
    java = [JAVA, "-Xmx512m", *opens, "-cp", f"{folder}:{programs.hadoop_jars()}/*"]
    name_node = [*java, "org.apache.hadoop.hdfs.server.namenode.NameNode"]
    data_node = [*java, "org.apache.hadoop.hdfs.server.datanode.DataNode"]
    subprocess.run([*name_node, "-format"], env=ENVIRONMENT, capture_output=True, check=True)
    with (
        serving(name_node, ENVIRONMENT, folder / "name_node.log", "RPC up at"),
        serving(data_node, ENVIRONMENT, folder / "data_node.log", "Successfully sent block report"),
    ):
        yield hdfs


@contextmanager
def s3_server(folder):
    """MinIO with one empty bucket, which keeps its files in `folder`."""
    address = f"127.0.0.1:{free_port()}"
    s3 = S3(f"http://{address}")
    environment = {"HOME": str(folder), "MINIO_ROOT_USER": KEY, "MINIO_ROOT_PASSWORD": SECRET}
    environment |= dict.fromkeys(("MINIO_UPDATE", "MINIO_BROWSER", "MINIO_CALLHOME_ENABLE"), "off")
    command = [programs.minio(), "server", "--address", address, folder / "objects"]
    with serving(command, environment, folder / "minio.log", f"API: {s3.endpoint}"):
        s3.files.create_dir(BUCKET)
        yield s3


@contextmanager
def connect_server(folder, settings):
    """Gives the address of a Spark Connect server with these settings. It needs Spark 4."""
    port = free_port()
    binding = {"spark.connect.grpc.binding.address": "127.0.0.1", "spark.connect.grpc.binding.port": port}
    # Only at this level does it say that it has started.
    flags = as_flags(SETTINGS | {"spark.master": "local[2]", "spark.log.level": "INFO"} | settings | binding)
    main = "org.apache.spark.sql.connect.service.SparkConnectServer"
    command = [SPARK_HOME / "bin/spark-submit", f"--class={main}", *flags, "spark-internal"]
    with serving(command, ENVIRONMENT | {"PYSPARK_PYTHON": sys.executable}, folder / "connect.log", "server started"):
        yield f"sc://127.0.0.1:{port}"


def main():
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        folders = [Path(stack.enter_context(TemporaryDirectory())) for _ in range(2)]
        hdfs, s3 = stack.enter_context(hdfs_server(folders[0])), stack.enter_context(s3_server(folders[1]))
        print(f"HDFS: {hdfs.root}/\nS3:   {s3.root}/\n\nFor spark-submit:")
        print(*(f"  '{flag}'" for flag in as_flags(hdfs.settings | s3.settings)), sep=" \\\n")
        print(
            "\nFor other S3 clients:", *(f"  export {name}={value}" for name, value in s3.environment.items()), sep="\n"
        )
        print("\nCtrl-C stops the servers and deletes what they hold.", flush=True)
        signal.pause()


if __name__ == "__main__":
    main()
