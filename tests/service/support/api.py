"""A client of the HTTP API that expects what it gets."""

import httpx

# The longest that a test waits for anything, in seconds. Only a failure takes so long.
PATIENCE = 90


class Api:
    def __init__(self, url, token, verify=False, headers=None):
        self.token = token
        headers = ({"Authorization": f"Bearer {token}"} if token else {}) | (headers or {})
        self.http = httpx.Client(
            base_url=url, headers=headers, timeout=PATIENCE, verify=verify, trust_env=False
        )

    def call(self, method, path, **options):
        response = self.http.request(method, path, **options)
        assert response.is_success, f"{method} {path}: {response.text}"
        return response.json()

    def get(self, path, **query):
        return self.call("GET", path, params=query)

    def post(self, path, **fields):
        return self.call("POST", path, json=fields)

    def put(self, path, **fields):
        return self.call("PUT", path, json=fields)

    def submit(self, plan, **fields):
        return self.post("/v1/runs", plan=plan, **fields)

    def run(self, plan, ends="succeeded", **fields):
        run = self.post("/v1/runs?wait=true", plan=plan, **fields)
        assert run["status"] == ends, run
        return run

    def try_submit(self, plan, **fields):
        return self.http.post("/v1/runs", json={"plan": plan, **fields})

    def wait(self, run):
        return self.get(f"/v1/runs/{run['id']}", wait=True)

    def act(self, run, verb, **fields):
        return self.post(f"/v1/runs/{run['id']}/{verb}", **fields)

    def runs(self, **query):
        return self.get("/v1/runs", limit=1000, **query)["runs"]

    def upload(self, content, name="data.txt"):
        return self.call("POST", "/v1/uploads", params={"name": name}, content=content)["id"]


def refusal(response):
    """The status and the code of an error, which must be problem+json."""
    assert response.headers["content-type"] == "application/problem+json", response.text
    problem = response.json()
    assert problem["status"] == response.status_code
    assert problem["title"] and problem["detail"] == problem["message"]
    return response.status_code, problem["code"]
