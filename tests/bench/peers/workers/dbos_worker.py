"""Usage: dbos_worker.py PORT DATABASE_URL. DBOS has no server, so jobs arrive over plain HTTP."""

import json
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from dbos import DBOS, SetWorkflowID
from effect import Job, perform


@DBOS.step()
def step(job: Job) -> int:
    return perform(job)


@DBOS.workflow()
def bench(job: Job) -> int:
    return sum(step(job) for _ in range(job["steps"]))


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        job = json.loads(self.rfile.read(int(self.headers["content-length"])))
        result: object
        try:
            if self.path == "/attach":
                result = DBOS.retrieve_workflow(job["id"]).get_result(polling_interval_sec=0.05)
            else:
                with SetWorkflowID(job["id"]):
                    result = bench(job)
            status = 200
        except Exception as error:
            status, result = 500, repr(error)
        body = json.dumps(result).encode()
        self.send_response(status)
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 512


if __name__ == "__main__":
    DBOS(config={"name": "bench", "system_database_url": sys.argv[2], "enable_otlp": False})
    DBOS.launch()
    Server(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
