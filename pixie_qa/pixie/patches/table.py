"""The one table of everything that pixie replaces in a process. `import pixie` does none of it."""

from __future__ import annotations

import os
import threading
from functools import partial
from importlib import import_module

from pixie.patches import caches, exits, processes, sockets, threads
from pixie.patches.patch import Function, Patch
from pixie.scopes.printing import ScopedStream
from pixie.scopes.scope import Runtime, runtime

_lock = threading.Lock()


def install() -> None:
    """Apply `PERMANENT` and switch wraps on. Call this before opening a scope; calling it again does nothing.

    Raises:
        PatchError: A target is missing or cannot be replaced. For a library that is not loaded yet, its import raises.
    """
    if runtime.watching:
        return
    with _lock:
        if not runtime.watching:
            for patch in PERMANENT:
                patch.install()
            if hasattr(os, "register_at_fork"):
                os.register_at_fork(before=processes.before_fork, after_in_child=processes.after_fork)
            runtime.pass_value = lambda *arguments: _load_wraps().pass_value(*arguments)
            runtime.pass_call = lambda *arguments: _load_wraps().pass_call(*arguments)
            runtime.watching = True


def _load_wraps() -> Runtime:
    """Load what a wrap does when the first one is reached, which in many child processes is never."""
    from pixie.wrapping import dispatch

    runtime.pass_value, runtime.pass_call = dispatch.pass_value, dispatch.pass_call
    return runtime


def _transport(client: str, function: str) -> Function:
    """Load a transport, and with it the code for LLM calls, only in a process that imports its client."""
    return lambda original: getattr(import_module(f"pixie.transports.{client}"), function)(original)


def _credentials(function: str) -> Function:
    return lambda original: getattr(import_module("pixie.patches.credentials"), function)(original)


_HTTPX = ("httpx", "httpx2")
_as_task = partial(processes.as_pool_task, install)
_LOKY = ("loky", "joblib.externals.loky")
_OUTGOING = (
    "A request that goes out is held to the network rule, and names its entry to the app's own server."
)
_LM15 = "dspy._vendor.lm15.transports"

PERMANENT = [
    # Threads, pools and tasks.
    Patch(
        ["threading:Thread.start"],
        threads.start_thread,
        "A new thread drops context variables, and with them the scope. The entry waits for it, and fails with it.",
        private_api="Thread._target, sys._getframe",
    ),
    Patch(
        ["_thread:start_new_thread"],
        threads.start_bare_thread,
        "Such a thread drops the scope too, and with it the network rule.",
    ),
    Patch(
        ["concurrent.futures.thread:ThreadPoolExecutor.__init__", "multiprocessing.pool:ThreadPool.__init__"],
        threads.create_thread_pool,
        "A pool's initializer belongs to the scope that made the pool, but its threads belong to none.",
    ),
    Patch(
        ["concurrent.futures.thread:ThreadPoolExecutor.submit"],
        partial(threads.submit_to_thread_executor, _as_task),
        "Entries share a pool, so each task carries its own scope. InterpreterPoolExecutor inherits this.",
        private_api="Future._exception",
    ),
    Patch(
        ["concurrent.futures:Future.add_done_callback"],
        threads.add_done_callback,
        "A callback runs in whichever thread finishes the future.",
    ),
    Patch(
        ["multiprocessing.pool:Pool.apply_async", "multiprocessing.pool:Pool._map_async"],
        partial(threads.submit_to_pool, _as_task),
        "Each task carries its own scope. Every apply, map and starmap of Pool and ThreadPool passes here.",
        private_api="Pool._map_async",
    ),
    Patch(
        ["multiprocessing.pool:Pool.imap", "multiprocessing.pool:Pool.imap_unordered"],
        partial(threads.submit_to_pool, _as_task, is_lazy=True),
        "Each task carries its own scope, and so does the iterable, which a thread of the pool's reads.",
    ),
    Patch(
        ["asyncio:BaseEventLoop.create_task", "asyncio:BaseEventLoop.run_in_executor"],
        threads.start_task,
        "A task or a future that fails with nobody awaiting it has to fail the entry.",
        private_api="Future._exception, Future._log_traceback",
    ),
    # Child processes.
    Patch(
        ["subprocess:Popen.__init__"],
        processes.popen,
        "The child finds the scope in its environment, and the scope waits for the child or ends it.",
    ),
    Patch(
        ["os:system"],
        processes.system,
        "It takes no environment, and this process's own is shared by every entry, so Popen runs the command.",
    ),
    Patch(
        ["os:posix_spawn", "os:posix_spawnp"],
        processes.posix_spawn,
        "The child finds the scope in its environment.",
        may_be_absent="Windows has neither.",
    ),
    Patch(
        ["multiprocessing.process:BaseProcess.start"],
        processes.start_process,
        "A process belongs to the scope that starts it, unless it is a pool's worker.",
        private_api="BaseProcess._target, BaseProcess._closed",
    ),
    Patch(
        ["multiprocessing.process:BaseProcess._bootstrap"],
        processes.run_process,
        "A process that multiprocessing forked ends without running atexit, and would lose its last captures.",
        private_api="BaseProcess._bootstrap",
    ),
    Patch(
        [
            "multiprocessing.spawn:get_preparation_data",
            *(f"{loky}.backend.spawn:get_preparation_data" for loky in _LOKY),
        ],
        processes.get_preparation_data,
        "A spawned process unpickles this data, and so joins the scope, before it imports any of the app.",
        private_api="get_preparation_data",
    ),
    Patch(
        ["multiprocessing.forkserver:ForkServer.ensure_running"],
        processes.start_fork_server,
        "The fork server may import the app, and gets an environment only by inheriting this process's.",
        private_api="ForkServer._forkserver_pid, ForkServer._preload_modules",
    ),
    Patch(
        [
            "concurrent.futures.process:ProcessPoolExecutor.submit",
            *(f"{loky}.process_executor:ProcessPoolExecutor.submit" for loky in _LOKY),
        ],
        partial(processes.submit_to_executor, _as_task),
        "Entries share a pool, so each task carries its own scope.",
    ),
    # The network.
    Patch(
        ["socket:socket.connect", "socket:socket.connect_ex", "socket:socket.sendto"],
        sockets.send,
        "A connection outside any wrap is listed, or refused if the run forbids it.",
        private_api="sys._getframe, asyncio.Handle._run",
    ),
    Patch(
        ["asyncio:IocpProactor.connect"],
        sockets.proactor_connect,
        "The event loop of Windows connects without calling the socket's method.",
        private_api="IocpProactor",
        may_be_absent="Only Windows has it.",
    ),
    Patch(
        ["socket:getaddrinfo"],
        partial(sockets.look_up, lambda found: [item[4][0] for item in found]),
        "A lookup sends the name out, and tells which name a later connection's address stands for.",
    ),
    Patch(
        ["socket:gethostbyname", "socket:gethostbyname_ex"],
        partial(sockets.look_up, lambda found: [found] if isinstance(found, str) else found[2]),
        "These older lookups do not go through getaddrinfo.",
    ),
    Patch(
        ["asyncio:BaseEventLoop.getaddrinfo"],
        sockets.look_up_async,
        "An event loop looks names up in a thread, whose stack does not show the line that asked.",
    ),
    Patch(
        ["botocore.auth:SigV4Auth.add_auth", "botocore.crt.auth:CrtSigV4Auth.add_auth"],
        _transport("model_swap", "add_aws_signature"),
        "AWS signs a request's path and body, in which a variant's model is swapped later.",
    ),
    # Credentials in replay.
    Patch(
        ["botocore.session:Session.create_client"],
        _credentials("create_aws_client"),
        "A Bedrock client would look for credentials, as far as the instance's metadata. Other clients still do.",
    ),
    Patch(
        ["anthropic:AnthropicBedrock.__init__", "anthropic:AsyncAnthropicBedrock.__init__"],
        _credentials("create_anthropic_bedrock"),
        "It refuses AWS keys and profiles once the environment has a bearer token, which the placeholder is.",
    ),
    Patch(
        ["google.auth:default"],
        _credentials("google_default"),
        "A client of Vertex AI would look for credentials and fetch a token. Other clients still do.",
        private_api="sys._getframe",
    ),
    # HTTP clients.
    Patch(
        [f"{httpx}:Client._send_single_request" for httpx in _HTTPX],
        _transport("httpx", "send_single_request"),
        "LLM calls are recorded and replayed here, which every request passes, whatever the client's transport.",
        private_api="Client._send_single_request, Client._transport_for_url",
    ),
    Patch(
        [f"{httpx}:AsyncClient._send_single_request" for httpx in _HTTPX],
        _transport("httpx", "send_single_request_async"),
        "The LLM calls of async clients are recorded and replayed here.",
        private_api="AsyncClient._send_single_request, AsyncClient._transport_for_url",
    ),
    Patch(
        [f"{httpx}:HTTPTransport.handle_request" for httpx in _HTTPX],
        _transport("httpx", "handle_request"),
        _OUTGOING,
    ),
    Patch(
        [f"{httpx}:AsyncHTTPTransport.handle_async_request" for httpx in _HTTPX],
        _transport("httpx", "handle_async_request"),
        _OUTGOING,
    ),
    Patch(
        ["http.client:HTTPConnection.putrequest"],
        _transport("http_client", "putrequest"),
        f"What may be an LLM call is written to a stand-in for the socket, until it is whole. {_OUTGOING}",
        private_api="HTTPConnection._tunnel_host, ._tunnel_port, .sock; urllib3's ._has_connected_to_proxy",
    ),
    Patch(
        ["http.client:HTTPConnection.getresponse"],
        _transport("http_client", "getresponse"),
        "An LLM's reply is copied as the app reads it. Any other says whether its server took part in the entry.",
        private_api="HTTPResponse.fp, .chunked, .length",
    ),
    Patch(
        ["urllib3.connectionpool:HTTPConnectionPool.urlopen"],
        _transport("urllib3", "urlopen"),
        "It knows whether a request may be an LLM call, which the steps that connect do not.",
    ),
    Patch(
        ["urllib3.connectionpool:HTTPSConnectionPool._prepare_proxy"],
        _transport("urllib3", "prepare_proxy"),
        "It opens a tunnel before the request is written, which a replayed call must not do.",
        private_api="HTTPSConnectionPool._prepare_proxy",
    ),
    Patch(
        ["urllib3.connectionpool:HTTPSConnectionPool._validate_conn"],
        _transport("urllib3", "validate_conn"),
        "It connects before the request is written, which a replayed call must not do.",
        private_api="HTTPSConnectionPool._validate_conn",
    ),
    Patch(
        ["aiohttp:BaseConnector.connect"],
        _transport("aiohttp", "connect"),
        "An LLM call starts here, and one that is replayed gets a connection with no socket.",
        private_api="ClientRequest._body, connector.Connection, client_proto.ResponseHandler",
    ),
    Patch(
        ["aiohttp.client_proto:ResponseHandler.set_response_params"],
        _transport("aiohttp", "set_response_params"),
        "Nothing else tells whether aiohttp has decompressed the reply that is being recorded.",
        private_api="ResponseHandler.set_response_params",
    ),
    Patch(
        ["aiohttp:ClientRequest.send"],
        _transport("aiohttp", "request_send"),
        _OUTGOING,
        private_api="ClientRequest.send",
    ),
    Patch(
        ["aiohttp:ClientResponse.start"],
        _transport("aiohttp", "response_start"),
        "An LLM's reply is copied or replayed. Any other says whether its server took part in the entry.",
        private_api="ClientResponse.start, StreamReader._wait, StreamReader._exception",
    ),
    Patch(
        [f"{_LM15}._sync:StdlibTransport.stream"],
        _transport("lm15", "stream"),
        f"DSPy's LLM calls are recorded and replayed here, since they pass no other client. {_OUTGOING}",
        private_api="dspy._vendor.lm15, TransportResponse._chunks, ._release",
    ),
    Patch(
        [f"{_LM15}._async:StdlibAsyncTransport._do_stream"],
        _transport("lm15", "stream_async"),
        f"DSPy's async LLM calls are recorded and replayed here. {_OUTGOING}",
        private_api="StdlibAsyncTransport._do_stream, AsyncTransportResponse._chunks, ._release",
    ),
    Patch(
        ["dspy.clients.cache:Cache.get", "dspy.clients.cache:Cache.put"],
        caches.skip_under_test,
        "DSPy keeps replies on disk by default, and a call that it answers from there is not seen or recorded.",
    ),
]
"""These are applied when the process first tests or records, and stay. Outside a scope they only pass calls on."""

DURING_TEST = [
    Patch(
        ["os:_exit"],
        exits.exit_process,
        "It must end only the entry: os._exit(0) would end the run, and pass it.",
    ),
    Patch(
        ["threading:excepthook"],
        exits.thread_excepthook,
        "The report shows pixie's own errors with their fix, so a thread need not print them too.",
    ),
    Patch(
        ["sys:stdout", "sys:stderr"],
        ScopedStream,
        "What the app prints is kept with its entry. A child process does the same for as long as it lives.",
    ),
]
"""These are applied by `under_test`, and undone as it ends."""
