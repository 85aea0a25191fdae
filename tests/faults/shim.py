"""The suite's end of shim.c: a machine's clock, and the calls that its processes make on its disk."""

import asyncio
import contextlib
import ctypes
import mmap
import os
import socket
import struct

from .points import AFTER_SYNC, BEFORE_SYNC, MKDIR, RENAME, UNLINK, WRITE, Point

QUESTION = struct.Struct("i8s512s")
KINDS = {"rename": RENAME, "mkdir": MKDIR, "unlink": UNLINK, "write": WRITE}


class Dials(ctypes.Structure):
    _fields_ = tuple((name, ctypes.c_int64) for name in ("clock_offset", "offset_last_read", "disk_is_full"))


class Machine:
    def __init__(self, name, world, owner=None):
        self.name, self.root, self.disk, self.points = name, world.root, world.disk, world.points
        dials, address = self.root / f"{name}.dials", self.root / f"{name}.socket"
        dials.write_bytes(bytes(ctypes.sizeof(Dials)))
        with dials.open("r+b") as file:
            self.dials = Dials.from_buffer(mmap.mmap(file.fileno(), 0))
        self.listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self.listener.bind(str(address))
        self.listener.listen(socket.SOMAXCONN)
        if owner:
            for path in dials, address, self.disk.writes.name:
                os.chown(path, owner.pw_uid, owner.pw_gid)
        self.environment = {
            "LD_PRELOAD": str(world.kit.shim),
            "FAULTS_DIALS": str(dials),
            "FAULTS_SOCKET": str(address),
            "FAULTS_WRITES": str(self.disk.writes.name),
        }
        asyncio.get_running_loop().add_reader(self.listener, self.accept)

    def accept(self):
        line, _ = self.listener.accept()
        pid, _, _ = struct.unpack("3i", line.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
        asyncio.get_running_loop().add_reader(line, self.hear, line, pid)

    def hear(self, line, pid):
        try:
            descriptor, call, name = QUESTION.unpack(line.recv(QUESTION.size))
            call, name = (text.rstrip(b"\0").decode() for text in (call, name))
            opened = f"/proc/{pid}/fd/{descriptor}" if descriptor >= 0 else f"/proc/{pid}/cwd"
            path = os.path.normpath(os.path.join(os.readlink(opened), name))
        except (OSError, struct.error):  # The process has ended.
            asyncio.get_running_loop().remove_reader(line)
            line.close()
            return

        def answer(errno=0):
            with contextlib.suppress(OSError):
                line.send(struct.pack("i", errno))

        def offer(kind, proceed):
            subject = path.removeprefix(f"{self.root}/")
            self.points.offer(Point(kind, subject, proceed, answer, pid, self.name))

        def sync():
            self.disk.sync(path, opened) if call == "sync" else self.disk.sync_all(path)
            offer(AFTER_SYNC, answer)

        if call == "write":
            offer(WRITE, answer)
        elif call != "syncfs" and not (self.disk.in_tree(path) or self.disk.in_log(path)):
            answer()
        elif call in KINDS:
            offer(KINDS[call], answer)
        else:
            offer(BEFORE_SYNC, sync)
