"""What a loss of power would leave: each file and directory as it was at its last sync.

A sync of a file keeps its bytes and not its name. A sync of a directory keeps its names and nothing in them.
"""

import contextlib
import os
import shutil
import stat
import struct
from fnmatch import fnmatchcase
from glob import glob
from pathlib import Path

PAGE = 4096
WRITE = struct.Struct("3q8x")


class Inode:
    def __init__(self, descriptor):
        # While this is open, no other file can get the same number.
        self.descriptor = descriptor
        self.is_directory = stat.S_ISDIR(os.fstat(descriptor).st_mode)
        self.content = bytearray()
        # Offsets and lengths, since the last sync.
        self.overwritten = set()
        self.names = {}
        # A hard link, from which a lost name can be made again.
        self.spare = None

    def read(self):
        return os.pread(self.descriptor, os.fstat(self.descriptor).st_size, 0)

    def keep_content(self):
        """Reads only what is new, since a whole WAL at each sync would cost more than all else."""
        size, known = os.fstat(self.descriptor).st_size, len(self.content)
        for offset, length in self.overwritten:
            if offset < min(known, size):
                data = os.pread(self.descriptor, min(length, known - offset), offset)
                self.content[offset : offset + len(data)] = data
        self.overwritten.clear()
        self.content[size:] = b""
        self.content += os.pread(self.descriptor, max(size - known, 0), known)


class Disk:
    def __init__(self, root):
        self.spares = root / "spares"
        self.spares.mkdir()
        # The shim appends a record of each `pwrite` to this.
        self.writes = (root / "writes").open("w+b", buffering=0)
        self.inodes = {}
        # Directories in which names and bytes can be lost.
        self.trees = []
        # Patterns of a database's files, in which only bytes can be lost.
        self.logs = []
        # Sabotage: a sync of a database's file succeeds, and keeps nothing.
        self.skips_ledger_syncs = False

    def watch_tree(self, root):
        self.trees.append(root)
        self.sync_tree(root)

    def watch_log(self, directory, *patterns):
        self.logs += [f"{directory}/{pattern}" for pattern in patterns]
        for path in self.log_files():
            self.keep(path)

    def log_files(self):
        return sorted(Path(path) for pattern in self.logs for path in glob(pattern) if os.path.isfile(path))

    def in_tree(self, path):
        return any(f"{path}/".startswith(f"{root}/") for root in self.trees)

    def in_log(self, path):
        return any(fnmatchcase(path, pattern) for pattern in self.logs)

    def sync(self, path, opened):
        """`opened` leads to the file even if it has been renamed."""
        if self.in_tree(path):
            self.keep(opened, nameable=True)
        elif self.in_log(path) and not self.skips_ledger_syncs:
            self.keep(opened)

    def sync_all(self, near):
        """A `syncfs`, which is taken to cover only the tree or the database that it was called in."""
        for root in self.trees:
            if f"{near}/".startswith(f"{root}/"):
                self.sync_tree(root)
        for path in self.log_files():
            if path.is_relative_to(near):
                self.sync(str(path), path)

    def sync_tree(self, root):
        for folder, _, files in os.walk(root):
            for path in [folder, *(f"{folder}/{name}" for name in files)]:
                self.keep(path, nameable=True)

    def keep(self, path, nameable=False):
        inode = self.find(path, nameable)
        if inode and inode.is_directory:
            here = f"/proc/self/fd/{inode.descriptor}"
            with contextlib.suppress(FileNotFoundError), os.scandir(here) as entries:
                found = {
                    entry.name: self.inodes.get(entry.inode()) or self.find(entry.path, nameable)
                    for entry in entries
                    if not entry.is_symlink()
                }
                inode.names = {name: child for name, child in found.items() if child}
        elif inode:
            for number, offset, length in WRITE.iter_unpack(self.writes.read()):
                if number in self.inodes:
                    self.inodes[number].overwritten.add((offset, length))
            inode.keep_content()

    def find(self, path, nameable):
        try:
            descriptor = os.open(path, os.O_RDONLY)
        except (FileNotFoundError, ProcessLookupError, PermissionError):
            return None
        number = os.fstat(descriptor).st_ino
        if number in self.inodes:
            os.close(descriptor)
            return self.inodes[number]
        inode = self.inodes[number] = Inode(descriptor)
        # A link changes the file's ctime, so it is made at first sight, before any step can have read that.
        if nameable and not inode.is_directory:
            with contextlib.suppress(FileNotFoundError):
                # Python follows the link in /proc only if it is given a directory, which this path ignores.
                os.link(f"/proc/self/fd/{descriptor}", self.spares / str(number), src_dir_fd=descriptor)
                inode.spare = self.spares / str(number)
        return inode

    def lose_logs(self, random):
        """Drops what was not synced: all of it, or some of its pages. Returns how many files that changed."""
        changed = 0
        for path in self.log_files():
            inode = self.find(path, False)
            synced, written = inode.content, inode.read()
            if synced != written:
                inode.content[:] = synced if self.skips_ledger_syncs else torn(synced, written, random)
                path.write_bytes(inode.content)
                changed += 1
        return changed

    def lose_trees(self):
        """Returns how many names and files that changed."""
        changed = sum(self.restore(root, self.find(root, True)) for root in self.trees)
        for root in self.trees:
            self.sync_tree(root)
        return changed

    def restore(self, folder, directory):
        changed = 0
        for path in list(folder.iterdir()):
            if self.inodes.get(path.lstat().st_ino, False) is not directory.names.get(path.name):
                shutil.rmtree(path) if stat.S_ISDIR(path.lstat().st_mode) else path.unlink()
                changed += 1
        for name, inode in directory.names.items():
            path = folder / name
            if not path.exists():
                changed += 1
                if inode.is_directory:
                    path.mkdir()
                elif inode.spare:
                    os.link(inode.spare, path)
                else:
                    path.touch()
            if inode.is_directory:
                changed += self.restore(path, inode)
            elif path.read_bytes() != inode.content:
                path.write_bytes(inode.content)
                changed += 1
        return changed

    def close(self):
        self.writes.close()
        for inode in self.inodes.values():
            os.close(inode.descriptor)


def torn(synced, written, random):
    if random.random() < 0.7:
        return synced
    size = max(len(synced), len(written))
    versions = [synced.ljust(size, b"\0"), written + synced[len(written) :]]
    return b"".join(random.choice(versions)[at : at + PAGE] for at in range(0, size, PAGE))
