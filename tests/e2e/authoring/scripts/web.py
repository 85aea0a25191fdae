import http.client
from urllib.error import HTTPError, URLError
from urllib.parse import urlencode, urlsplit
from urllib.request import Request, urlopen


def main(input):
    url, results = input["url"], []
    try:
        urlopen(url + "/missing")
    except HTTPError as error:
        results.append([error.code, error.read().decode()])
    results.append(urlopen(url + "/old").read().decode())
    results.append(urlopen(url + "/form", urlencode({"q": "x" * 10_000}).encode()).read().decode())
    connection = http.client.HTTPConnection(urlsplit(url).netloc)
    connection.request("POST", "/chunks", iter([b"one", b"two"]), {"X-Mark": "1"})
    results.append(connection.getresponse().read().decode())
    try:
        urlopen(Request(url + "/form", method="DELETE"))
    except URLError as error:
        results.append(error.reason.code)
    return results
