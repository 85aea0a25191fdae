"""A deployment service with four hosts. A version that ends in `-bad` is never healthy.

Usage: fleet.py [PORT]. It prints its URL, and then each POST that it receives.
"""

import json
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

versions = {f"web-{number}": "1.0" for number in range(1, 5)}


class Fleet(BaseHTTPRequestHandler):
    def do_GET(self):
        if self.path == "/hosts":
            self.answer([{"name": name, "version": at, "canary": name == "web-1"} for name, at in versions.items()])
        elif self.path == "/health":
            self.answer({"healthy": not any(at.endswith("-bad") for at in versions.values())})
        else:
            self.send_error(404)

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        if self.path == "/deploy":
            versions[body["host"]] = body["version"]
        sys.stdout.write(" ".join([self.path, *body.values()]) + "\n")
        sys.stdout.flush()
        self.answer(body)

    def answer(self, value):
        body = json.dumps(value).encode()
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


server = ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1]) if sys.argv[1:] else 8080), Fleet)
print(f"http://127.0.0.1:{server.server_port}", flush=True)
server.serve_forever()
