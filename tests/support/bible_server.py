"""A loopback server that stands in for the host of the source Bibles."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class BibleServer(ThreadingHTTPServer):
    """Serves `files` by name. `failure` is an HTTP status, `disconnect`, `partial` or `timeout`."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _RequestHandler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files = {}
        self.requests = []
        self.failure = None
        self.stopped = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *arguments):
        self.stopped.set()
        self.shutdown()
        super().__exit__(*arguments)


class _RequestHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        server.requests.append((self.path, self.headers))
        body = server.files.get(self.path.rpartition("/")[2], "").encode()
        if server.failure == "timeout":
            server.stopped.wait()
        elif isinstance(server.failure, int) or not body:
            self.send_error(server.failure or 404)
        elif server.failure != "disconnect":
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body[:-100] if server.failure == "partial" else body)

    def log_message(self, *arguments):
        """Log nothing."""
