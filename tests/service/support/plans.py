"""Small plans and steps."""


def plan(*steps, name="test", **fields):
    return {"name": name, "steps": list(steps), **fields}


def probe(*operations, id="probe", **fields):
    return {"id": id, "module": "probe", "input": list(operations), "stdout": "json", **fields}


def grant(url, **fields):
    return {"url": url, "methods": ["POST"], **fields}


def post(url, body="5", id="pay", **fields):
    step = {"id": id, "module": "http", "input": {"url": url, "method": "POST", "body": body}}
    return step | {"grants": {"http": [grant(url)]}, **fields}


def read(folder, name, write=False):
    """A plan that reads a file of a granted folder."""
    grants = {"dirs": [{"path": str(folder), "at": "/in", "write": write}]}
    return plan(probe({"op": "read", "path": f"/in/{name}"}, grants=grants))


def log(text):
    return {"op": "log", "text": text}


def allow(upstream, table="allow"):
    """The policy that lets steps post to it."""
    return f'[{table}]\nhttp = [{{ url = "{upstream.url}/", methods = ["POST"] }}]\n'


def output(run):
    return run["steps"][-1]["output"]


GO = {"id": "gate", "wait_for": "go"}
NAP = plan({"id": "nap", "sleep": "1ms"})
# It stays until it gets the signal `go`.
WAITS = plan(GO)
# It waits for approval. It has no grant, and so reaches nothing if it gets it.
ASKS = plan({"id": "ask", "module": "http", "input": {"url": "https://api.pay.test/"}, "approve": True})
# Its output is the text of the input `data`.
READS_INPUT = plan(
    probe({"op": "read", "path": "${{ inputs.data }}"}, grants={"workspace": True}),
    inputs={"data": {"type": "file"}},
)
