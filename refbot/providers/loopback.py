"""A WSGI server on 127.0.0.1 that stops cleanly on Ctrl-C."""

import threading
from collections.abc import Callable, Iterable
from queue import SimpleQueue

from refbot.providers.transport.connection import MAX_RESPONSE_BYTES


class LoopbackServer:
    """Serves a WSGI application from construction until `close`. With port 0, it picks a free port.

    It runs off the main thread, because an interrupt inside the accept loop can lose a worker's wake-up, and stopping
    would then wait for that worker forever. The workers are daemon threads, so they never delay the exit.
    """

    def __init__(self, application: Callable[..., Iterable[bytes]], threads: int, port: int = 0) -> None:
        from cheroot import wsgi

        server = wsgi.Server(("127.0.0.1", port), application, threads, request_queue_size=512, shutdown_timeout=1)
        server.max_request_body_size = MAX_RESPONSE_BYTES
        server.expiration_interval = 0.05  # how long stopping takes
        listening: SimpleQueue[Exception | None] = SimpleQueue()

        def run() -> None:
            try:
                server.prepare()
            except Exception as error:
                listening.put(error)
            else:
                listening.put(None)
                server.serve()

        threading.Thread(target=run, daemon=True).start()
        if failure := listening.get():
            raise failure
        self.url = f"http://127.0.0.1:{server.bind_addr[1]}"
        self.close: Callable[[], None] = server.stop
