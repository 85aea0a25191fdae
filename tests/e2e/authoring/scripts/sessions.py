import requests


def main(input):
    url = input["url"]
    results = [requests.get(f"{url}/rows", params={"page": 2}, timeout=100).json()]
    with requests.Session() as session:
        results += [session.post(f"{url}/pay", json={"n": n}).text for n in range(2)]
    for method, path in [("GET", "/missing"), ("DELETE", "/pay")]:
        try:
            requests.request(method, url + path).raise_for_status()
        except requests.RequestException as error:
            results.append(type(error).__name__)
    return results
