import asyncio
import csv
import hashlib
import io
import re
import statistics
import tempfile
import xml.etree.ElementTree as ET
import zipfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from zoneinfo import ZoneInfo


@dataclass
class Point:
    x: int


def main(input):
    rows = list(csv.DictReader(io.StringIO("\ufeffitem,price\nkettle,34.50\n".encode().decode("utf-8-sig"))))
    due = datetime.strptime("2024-07-01 12:00 +0000", "%Y-%m-%d %H:%M %z")
    with zipfile.ZipFile("/data/a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.txt", "packed")
    with tempfile.NamedTemporaryFile("w+", dir="/data") as file:
        file.write("kept")
        file.seek(0)
        temporary = file.read()
    with ThreadPoolExecutor(4) as pool:
        squares = list(pool.map(lambda n: n * n, [1, 2, 3]))
    return {
        "csv": rows,
        "total": Decimal(rows[0]["price"]) * 2,
        "due": due.astimezone(ZoneInfo("America/New_York")),
        "sha256": hashlib.sha256(b"abc").hexdigest()[:8],
        "words": Counter(re.findall(r"\w+", "a b a")).most_common(1),
        "xml": ET.fromstring("<a><b>&#233;</b></a>").findtext("b"),
        "cp1252": b"\x80".decode("cp1252"),
        "zip": zipfile.ZipFile("/data/a.zip").read("a.txt").decode(),
        "temporary": temporary,
        "median": statistics.median([3, 1, 2]),
        "point": Point(1),
        "pool": squares,
        "thread": asyncio.run(asyncio.to_thread(len, "abc")),
    }
