"""Serves the travel agent on a free port, and asks it each entry's question over HTTP."""

import socket
import threading
import time

import httpx
import uvicorn

import pixie
from examples.travel_agent.server import Question, app


class AgentRunnable(pixie.Runnable[Question]):
    def setup(self) -> None:
        listener = socket.create_server(("127.0.0.1", 0))
        self.client = httpx.Client(base_url=f"http://127.0.0.1:{listener.getsockname()[1]}", timeout=None)
        self.server = uvicorn.Server(uvicorn.Config(app, log_level="warning"))
        self.thread = threading.Thread(target=self.server.run, args=[[listener]], daemon=True)
        self.thread.start()
        while not self.server.started:
            if not self.thread.is_alive():
                raise RuntimeError("the server did not start")
            time.sleep(0.01)

    def run(self, args: Question) -> None:
        self.client.post("/ask", json=args.model_dump()).raise_for_status()

    def teardown(self) -> None:
        self.client.close()
        self.server.should_exit = True
        self.thread.join()
