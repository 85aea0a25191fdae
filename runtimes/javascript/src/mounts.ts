/** Finds a path among the granted directories, and words failures as Node.js does. */

import { getDirectories } from "wasi:filesystem/preopens@0.2.12";
import type { Descriptor, ErrorCode } from "wasi:filesystem/types@0.2.12";

export type Path = string | URL;

const ERRORS: Partial<Record<ErrorCode, [code: string, meaning: string]>> = {
  access: ["EACCES", "permission denied"],
  "cross-device": ["EXDEV", "the paths are in different granted directories"],
  exist: ["EEXIST", "file already exists"],
  "insufficient-space": ["ENOSPC", "no space left"],
  invalid: ["EINVAL", "invalid argument"],
  "is-directory": ["EISDIR", "illegal operation on a directory"],
  loop: ["ELOOP", "too many symbolic links"],
  "name-too-long": ["ENAMETOOLONG", "name too long"],
  "no-entry": ["ENOENT", "no such file or directory"],
  "not-directory": ["ENOTDIR", "not a directory"],
  "not-empty": ["ENOTEMPTY", "directory not empty"],
  "not-permitted": ["EPERM", "operation not permitted"],
  quota: ["EDQUOT", "quota exceeded"],
  "read-only": ["EROFS", "the directory is granted only for reading"],
};

let mounts: { root: Descriptor; parts: string[] }[] | undefined;

export function segments(path: Path): string[] {
  const parts: string[] = [];
  for (const part of (path instanceof URL ? decodeURIComponent(path.pathname) : path).split("/")) {
    if (part === "..") parts.pop();
    else if (part !== "" && part !== ".") parts.push(part);
  }
  return parts;
}

function failure(code: string, meaning: string, syscall: string, path: Path): Error {
  return Object.assign(new Error(`${code}: ${meaning}, ${syscall} '${path}'`), { code, syscall, path });
}

/** Calls `action` with the innermost granted directory that holds `path`, and the rest of the path. */
export function within<T>(syscall: string, path: Path, action: (root: Descriptor, rest: string) => T): T {
  mounts ??= getDirectories()
    .map(([root, at]) => ({ root, parts: segments(at) }))
    .sort((a, b) => b.parts.length - a.parts.length);
  const parts = segments(path);
  const mount = mounts.find((one) => one.parts.every((part, at) => part === parts[at]));
  if (!mount) throw failure("ENOENT", "not in a granted directory", syscall, path);
  try {
    return action(mount.root, parts.slice(mount.parts.length).join("/") || ".");
  } catch (error) {
    const { payload } = error as { payload?: ErrorCode };
    if (typeof payload !== "string") throw error;
    throw failure(...(ERRORS[payload] ?? ["EIO", payload]), syscall, path);
  }
}

/** Closes a handle at once. Left to the collector, handles would pile up to the step's limit. */
export function closing<H extends object, T>(handle: H, action: (handle: H) => T): T {
  try {
    return action(handle);
  } finally {
    (handle as Disposable)[Symbol.dispose ?? Symbol.for("dispose")]();
  }
}
