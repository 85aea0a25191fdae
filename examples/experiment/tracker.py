"""A model tracker on the loopback interface. It prints its address, and then each change.

Usage: python3 tracker.py [PORT]
"""

import itertools
import json
import math
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer

# The task is to tell whether a number is above 0.7.
SAMPLES = [(n / 100, n > 70) for n in range(100)]

models = {"baseline"}
production = "baseline"
numbers = itertools.count(1)


def train(epochs):
    """Fits a logistic regression by gradient descent, and scores it on its own samples."""
    weight = bias = 0.0

    def predict(x):
        return 1 / (1 + math.exp(-(weight * x + bias)))

    for _ in range(epochs):
        errors = [(predict(x) - label, x) for x, label in SAMPLES]
        weight -= sum(error * x for error, x in errors) / len(SAMPLES)
        bias -= sum(error for error, _ in errors) / len(SAMPLES)
    right = sum((predict(x) > 0.5) == label for x, label in SAMPLES)
    loss = -sum(math.log(predict(x) if label else 1 - predict(x)) for x, label in SAMPLES)
    return {"accuracy": right / len(SAMPLES), "loss": round(loss / len(SAMPLES), 3)}


class Tracker(BaseHTTPRequestHandler):
    def do_POST(self):
        global production
        asked = json.loads(self.rfile.read(int(self.headers["content-length"])))
        if self.path == "/trainings":
            scores, model = train(asked["epochs"]), f"model-{next(numbers)}"
            models.add(model)
            print("trained", model, flush=True)
            self.reply(201, {"model": model, **scores})
        elif self.path == "/promotions" and asked["model"] in models:
            replaced, production = production, asked["model"]
            print("promoted", production, flush=True)
            self.reply(200, {"replaced": replaced})
        else:
            self.reply(404, {"error": "no such path or model"})

    def do_DELETE(self):
        model = self.path.removeprefix("/models/")
        if model not in models:
            return self.reply(404, {"error": "no such model"})
        models.remove(model)
        print("deleted", model, flush=True)
        self.reply(200, {"deleted": model})

    def reply(self, status, value):
        body = json.dumps(value).encode()
        self.send_response_only(status)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(body)))
        self.send_header("connection", "close")
        self.end_headers()
        self.wfile.write(body)


server = HTTPServer(("127.0.0.1", int(sys.argv[1]) if sys.argv[1:] else 8080), Tracker)
print(f"http://127.0.0.1:{server.server_port}", flush=True)
server.serve_forever()
