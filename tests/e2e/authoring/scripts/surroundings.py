import errno
import os
import sys
from pathlib import Path


def main(input):
    with open("/data/in.txt") as file:
        text = file.read()
    print("read", text)
    note = Path("/data/out/deep/note.txt")
    note.parent.mkdir(parents=True)
    note.write_text(f"{text} {os.environ['WHO']}")
    with note.open("a") as file:
        file.write("!")
    sys.stdout.write("no newline")
    try:
        Path("/elsewhere/file").read_text()
    except OSError as error:
        outside = errno.errorcode[error.errno]
    return {"args": sys.argv[1:], "names": sorted(os.listdir("/data")), "outside": outside}
