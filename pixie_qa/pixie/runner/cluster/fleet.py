"""The Dask side of a run: the cluster, its workers, and a relay on each."""

from __future__ import annotations

import asyncio
import logging
import operator
import pkgutil
import sys
import tempfile
import uuid
import warnings
from collections.abc import Iterator
from contextlib import AsyncExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import pixie
from pixie.errors import MechanicalError
from pixie.project import Project
from pixie.runner.cluster import relay, shipping
from pixie.runner.cluster.messages import Begin

if TYPE_CHECKING:
    from pixie.runner.engine import Assignment

_CONNECT_SECONDS = 5
_CALL_SECONDS = 120.0
_NO_WORKERS_SECONDS = 20.0
_ARCHIVE_PART = 4 << 20
_SHARED_LIMITS = ("rate_limit_rpm", "rate_limit_tpm")
_QUIET_LOCAL_CLUSTER = {
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    "distributed.worker.profile.enabled": False,
    "distributed.scheduler.active-memory-manager.start": False,
    "distributed.admin.tick.interval": "10s",
    "distributed.admin.system-monitor.interval": "60s",
}


class ClusterError(MechanicalError):
    """The cluster cannot be reached, or its workers cannot run pixie."""


class WorkerLost(Exception):
    """A Dask worker has stopped answering."""


class Link:
    """One worker's relay."""

    def __init__(self, address: str, actor: Any, future: Any) -> None:
        self.address = address
        self.has_process = False
        self._actor = actor
        self._future = future

    async def call(self, method: str, *arguments: Any) -> Any:
        try:
            async with asyncio.timeout(_CALL_SECONDS):  # Dask never answers for an actor that has gone
                return await getattr(self._actor, method)(*arguments)
        except (OSError, RuntimeError) as error:
            raise WorkerLost(str(error) or "it did not answer") from None

    async def drop(self) -> None:
        with suppress(Exception):
            async with asyncio.timeout(_CONNECT_SECONDS):
                await self._future.cancel()


class Fleet:
    """Its coroutines all run on one loop."""

    def __init__(self, project: Project) -> None:
        settings = project.settings()
        self.address = settings.scheduler
        self._size = settings.workers
        self._project = project
        self._client: Any = None
        self._archive: IO[bytes] | None = None
        self._links: dict[str, Link] = {}
        self._opened = AsyncExitStack()

    @property
    def patience(self) -> float:
        """Seconds to wait on a cluster without workers."""
        import dask

        chosen = dask.config.get("distributed.scheduler.no-workers-timeout", None)
        return float(dask.utils.parse_timedelta(chosen) or _NO_WORKERS_SECONDS)

    async def connect(self) -> None:
        if self._client is None:
            await (self._join(self.address) if self.address else self._start_local())

    async def workers(self) -> list[str]:
        """The addresses to use now, those already in use first."""
        try:
            if self._client.status != "running":
                raise OSError
            async with asyncio.timeout(_CALL_SECONDS / 4):
                listed = await self._client.nthreads()
        except OSError:
            raise ClusterError(
                f"lost the Dask scheduler at {self.address}",
                "Start it again, then finish with --resume latest.",
            ) from None
        return sorted(listed, key=lambda address: address not in self._links)[: self._size]

    def begin(self, assignment: Assignment, workers: int) -> Begin:
        """The order that starts a dataset. Each worker gets its share of the run's rate limits."""
        project, settings = self._project, self._project.settings()
        shares = {
            key: max(1, limit // workers) for key in _SHARED_LIMITS if (limit := getattr(settings, key))
        }
        project = replace(project, overrides={**project.overrides, **shares})
        if self.address:
            return Begin(shipping.as_shipped(project), shipping.import_path(project), assignment)
        return Begin(project, [str(Path(entry).absolute()) for entry in sys.path], assignment)

    async def link(self, address: str) -> Link:
        """The worker's relay, with the project's files in place."""
        if address not in self._links:
            if self.address:
                await self._check_version(address)
            link = await self._new_relay(address)
            if self._archive is not None:
                await self._upload(link, self._archive)
            self._links[address] = link
        return self._links[address]

    async def forget(self, address: str) -> None:
        if link := self._links.pop(address, None):
            await link.drop()

    async def close(self) -> None:
        closing = [asyncio.ensure_future(link.call("close")) for link in self._links.values()]
        for task in closing:
            task.add_done_callback(lambda done: done.cancelled() or done.exception())
        if closing and self._client.status == "running":
            await asyncio.wait(closing, timeout=relay.PARTING_SECONDS + 2)
        while relay.started_early:
            relay.started_early.pop().kill()
        await self._opened.aclose()

    async def _join(self, address: str) -> None:
        self._opened.enter_context(_dask_silenced())
        fix = "Give the address that `dask scheduler` printed, as tcp://HOST:PORT, and check that it is running."
        try:
            await self._open_client(address)
        except OSError:
            raise ClusterError(f"no Dask scheduler answered at {address}", fix) from None
        except Exception as error:  # an address that Dask cannot use raises one of many types
            raise ClusterError(f"--scheduler {address}: {error}", fix) from None
        self._archive = self._opened.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        shipping.pack(self._project, self._archive)

    async def _start_local(self) -> None:
        """The scheduler and workers live in this process and talk without sockets. The apps do not."""
        assert self._size is not None
        relay.started_early += [relay.Child(None) for _ in range(self._size)]
        opened = self._opened
        opened.enter_context(_dask_silenced())
        import dask
        from distributed import Scheduler, Worker
        from distributed.comm import inproc

        # Dask would otherwise name this machine by its route to a public address.
        inproc.global_manager._ip = getattr(inproc.global_manager, "_ip", None) or "127.0.0.1"
        opened.enter_context(dask.config.set(_QUIET_LOCAL_CLUSTER))
        private = {"protocol": "inproc", "dashboard": False, "dashboard_address": "127.0.0.1:0"}
        scheduler = await opened.enter_async_context(Scheduler(**private))
        scheduler.http_server.stop()  # Dask opens one even with no dashboard
        for _ in range(self._size):
            worker = Worker(scheduler.address, nthreads=1, memory_limit=0, **private)
            (await opened.enter_async_context(worker)).http_server.stop()
        await self._open_client(scheduler.address)

    async def _open_client(self, address: str) -> None:
        from distributed import Client, versions

        # What workers must share with us is pixie, which is checked. Dask would compare numpy and pandas.
        with warnings.catch_warnings(action="ignore", category=versions.VersionMismatchWarning):
            client = Client(address, asynchronous=True, set_as_default=False, timeout=_CONNECT_SECONDS)
            async with asyncio.timeout(2 * _CONNECT_SECONDS):
                self._client = await self._opened.enter_async_context(client)

    async def _check_version(self, address: str) -> None:
        try:  # a function of the standard library, which a worker without pixie can still load
            found = await self._client.run(pkgutil.resolve_name, "pixie:__version__", workers=[address])
            version = found[address]
        except (ImportError, AttributeError):
            version = None
        except OSError as error:
            raise WorkerLost(str(error)) from None
        if version != pixie.__version__:
            has = f"has pixie {version}" if version else "does not have pixie"
            raise ClusterError(
                f"the worker at {address} {has}, and this run needs {pixie.__version__}",
                "Install the same pixie there, with the app's dependencies, and restart the worker.",
            )

    async def _new_relay(self, address: str) -> Link:
        from distributed import Actor, wait

        # Named in text, so that the scheduler needs no pixie to read the task.
        kind = self._client.submit(
            pkgutil.resolve_name, f"{relay.__name__}:Relay", workers=[address], pure=False
        )
        future = self._client.submit(
            operator.call, kind, workers=[address], actor=True, key=f"pixie-relay-{uuid.uuid4().hex}"
        )
        with self._client.as_current():
            await wait(future)
            if future.status != "finished":
                raise WorkerLost(f"its relay did not start ({future.status})")
            return Link(address, Actor(relay.Relay, address, future.key), future)

    async def _upload(self, link: Link, archive: IO[bytes]) -> None:
        position = 0
        while archive.seek(position) == position and (part := archive.read(_ARCHIVE_PART)):
            await link.call("take_archive", part)
            position += len(part)
        await link.call("unpack")


@contextmanager
def _dask_silenced() -> Iterator[None]:
    """Dask logs a traceback for each lost connection. What those mean for the run is reported by us."""
    import distributed  # noqa: F401  # it sets its log levels on import

    loggers = [logging.getLogger(name) for name in ("distributed", "distributed.client")]
    levels = [logger.level for logger in loggers]
    for logger in loggers:
        logger.setLevel(logging.CRITICAL + 1)
    try:
        yield
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)
