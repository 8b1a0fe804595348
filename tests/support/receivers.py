"""Where tests send their alerts."""

import email.policy
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer


class HttpReceiver:
    """A webhook on loopback. While `status` is an error, it keeps nothing."""

    def __init__(self):
        self.alerts, self.paths, self.status = [], [], 200
        receiver = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                if receiver.status == 200:
                    receiver.alerts.append(body)
                    receiver.paths.append(self.path)
                self.send_response(receiver.status)
                self.end_headers()
                self.wfile.write(b"ok" if "slack" in self.path else b'{"requestId": "1"}')

            def log_message(self, *_):
                pass

        self._server = HTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"json://127.0.0.1:{self._server.server_port}/hook"

    @property
    def titles(self):
        """Without the project's name."""
        return [alert["title"].partition(": ")[2] for alert in self.alerts]

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()


class SmtpReceiver:
    """A mail server on loopback."""

    def __init__(self):
        from aiosmtpd.controller import Controller

        from support.servers import PATIENCE, free_ports

        [port] = free_ports(1)
        self.mails, self.recipients = [], []
        self._server = Controller(
            self, "127.0.0.1", port, server_hostname="localhost", ready_timeout=PATIENCE
        )
        self.url = f"mailto://127.0.0.1:{port}?from=gauge@example.com&to=team@example.com"

    async def handle_DATA(self, server, session, envelope):
        self.mails.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
        self.recipients += envelope.rcpt_tos
        return "250 OK"

    def __enter__(self):
        self._server.start()
        return self

    def __exit__(self, *_):
        self._server.stop()
