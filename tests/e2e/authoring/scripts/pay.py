import json
import random
import ssl
import time
import urllib.request
import uuid
from datetime import UTC, datetime


def main(input):
    sent = {"id": str(uuid.uuid4()), "at": datetime.now(UTC).isoformat(), "dice": random.random()}
    time.sleep(0.001)
    request = urllib.request.Request(
        input["url"] + "/pay", json.dumps(sent).encode(), {"Content-Type": "application/json"}
    )
    with urllib.request.urlopen(request, timeout=100, context=ssl.create_default_context()) as response:
        answer = response.read().decode()
    urllib.request.urlopen(input["url"] + "/check")
    return {"sent": sent, "answer": answer}


if __name__ == "__main__":
    raise SystemExit("this block is for the command line")
