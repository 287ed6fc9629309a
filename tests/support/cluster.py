"""A real Dask scheduler and workers on loopback, each a process in a folder that does not hold the project."""

import json
import subprocess
import sys
from pathlib import Path

from support.project import environment, wait_until

LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


class Cluster:
    def __init__(self, folder):
        self.folder = Path(folder)
        self.processes = []
        self.workers = []
        found = self.folder / "scheduler.json"
        (no_pixie := self.folder / "no-pixie").mkdir(parents=True)
        (no_pixie / "pixie.py").write_text("raise ModuleNotFoundError('a scheduler needs only Dask')")
        self.scheduler = self._start(
            "scheduler", "--port", "0", "--scheduler-file", found, PYTHONPATH=no_pixie
        )
        wait_until(lambda: found.exists() and found.read_text().rstrip().endswith("}"))
        self.address = json.loads(found.read_text())["address"]

    def add_workers(self, count=1, **env):
        """Without a nanny, so that a worker is one process and stays dead."""
        options = ["--no-nanny", "--nthreads", "1", "--local-directory", "."]
        added = [self._start("worker", self.address, *options, **env) for _ in range(count)]
        wait_until(lambda: all("Registered to" in worker.log.read_text() for worker in added))
        self.workers += added
        return added

    def close(self):
        for process in self.processes:
            process.kill()
            process.wait()

    def _start(self, role, *arguments, **env):
        folder = self.folder / f"{role}-{len(self.processes)}"
        folder.mkdir(parents=True)
        with (folder / "log").open("w") as log:
            command = [sys.executable, "-m", "dask", role, *map(str, arguments), *LOOPBACK]
            process = subprocess.Popen(command, cwd=folder, env=environment(**env), stdout=log, stderr=log)
        process.log = folder / "log"
        self.processes.append(process)
        return process
