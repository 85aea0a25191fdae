"""Two network namespaces, joined by a veth pair that can be cut. The machine's own network is not touched."""

import ctypes
import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

from .server import listen

ADDRESSES = {"near": "10.0.0.1", "far": "10.0.0.2"}
IP = shutil.which("ip", path=f"{os.environ.get('PATH', '')}:/usr/sbin:/sbin")


def ip(*words):
    subprocess.run([IP, *words], check=True, capture_output=True, text=True)


def obstacle():
    """Why this user cannot have a link, if so."""
    if not IP:
        return "iproute2 is not installed"
    try:
        with Link():
            return None
    except subprocess.CalledProcessError as refusal:
        return f"this user may not make network namespaces ({refusal.stderr.strip()})"


class Link:
    def __init__(self):
        self.names = {side: f"stepwell-faults-{os.getpid()}-{side}" for side in ADDRESSES}
        self.prefix = ("nsenter", f"--net=/run/netns/{self.names['far']}")
        self.made = []

    def __enter__(self):
        try:
            for name in self.names.values():
                ip("netns", "add", name)
                self.made.append(name)
            near, far = self.names.values()
            ip("-n", near, "link", "add", "near", "type", "veth", "peer", "name", "far", "netns", far)
            for side, name in self.names.items():
                ip("-n", name, "address", "add", f"{ADDRESSES[side]}/30", "dev", side)
                ip("-n", name, "link", "set", side, "up")
                ip("-n", name, "link", "set", "lo", "up")
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for name in self.made:
            ip("netns", "delete", name)

    def cut(self):
        """The near side loses its address, so packets vanish and the far side gets no error."""
        ip("-n", self.names["near"], "address", "flush", "dev", "near")

    def mend(self):
        ip("-n", self.names["near"], "address", "add", f"{ADDRESSES['near']}/30", "dev", "near")

    def listen_near(self):
        return self.listen("near", ADDRESSES["near"], 0)

    def listen_far(self, port):
        return self.listen("far", "127.0.0.1", port)

    def listen(self, side, host, port):
        """A socket stays in the namespace that it was made in, so only a passing thread has to enter it."""

        def inside():
            with open(f"/run/netns/{self.names[side]}") as namespace:
                if ctypes.CDLL(None, use_errno=True).setns(namespace.fileno(), 0):
                    raise OSError(ctypes.get_errno(), "setns")
            return listen(host, port)

        with ThreadPoolExecutor(1) as thread:
            return thread.submit(inside).result()
