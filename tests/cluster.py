"""A Dask scheduler, workers and an S3 server on 127.0.0.1, each a process of its own."""

import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

from tests.helpers import ROOT

LOCAL = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def listens(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
        return True
    return False


class Cluster:
    def __init__(self, home, s3):
        self.home, self.processes, self.workers = home, [], []
        port, self.s3_port = free_port(), free_port()
        self.address = f"tcp://127.0.0.1:{port}"
        # With keys, a region and an endpoint given, the S3 client asks no other host.
        self.s3_settings = {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self.s3_port}",
            "AWS_ACCESS_KEY_ID": "test",
            "AWS_SECRET_ACCESS_KEY": "test",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        self.start("dask", "scheduler", "--port", port, *LOCAL)
        if s3:
            self.start("moto.server", "--host", "127.0.0.1", "--port", self.s3_port)
        self.add_worker()
        self.add_worker()
        wait_until(lambda: listens(port) and (not s3 or listens(self.s3_port)))

    def start(self, *command):
        environment = os.environ | self.s3_settings | {"HF_HOME": str(self.home)}
        environment["PYTHONPATH"] = os.pathsep.join([str(ROOT), os.getenv("PYTHONPATH", "")])
        environment.pop("HF_DATASETS_CACHE", None)
        with open(self.home / f"log-{len(self.processes)}", "w") as log:
            command = [sys.executable, "-m", *map(str, command)]
            self.processes.append(subprocess.Popen(command, env=environment, cwd=self.home, stdout=log, stderr=log))
        return self.processes[-1]

    def add_worker(self):
        self.workers.append(self.start("dask", "worker", self.address, "--nthreads", 2, "--no-nanny", *LOCAL))


@contextmanager
def running_cluster(home, s3=True):
    cluster = Cluster.__new__(Cluster)
    try:
        cluster.__init__(home, s3)
        yield cluster
    finally:
        for process in cluster.processes:
            process.kill()
            process.wait()


def run_module(name, folder, ranks):
    """Run a module in a process of its own, or under torchrun."""
    addresses = ["--master-addr=127.0.0.1", "--local-addr=127.0.0.1", f"--master-port={free_port()}"]
    launcher = ["-m", "torch.distributed.run", f"--nproc-per-node={ranks}", *addresses] if ranks > 1 else []
    settings = {"PYTHONPATH": str(ROOT), "HF_DATASETS_CACHE": str(folder / "cache"), "GLOO_SOCKET_IFNAME": "lo"}
    with open(folder / "log", "w") as log:
        command = [sys.executable, *launcher, "-m", name]
        with subprocess.Popen(command, cwd=folder, env=os.environ | settings, stdout=log, stderr=log) as process:
            try:
                process.wait(400)
            finally:
                process.terminate()  # torchrun hands it on to the ranks.
    assert process.returncode == 0, (folder / "log").read_text()[-6000:]
