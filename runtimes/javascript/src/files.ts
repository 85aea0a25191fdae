/** The synchronous half of `node:fs`: whole files and directories, over `wasi:filesystem`. */

import { Buffer } from "node:buffer";
import type { DescriptorType } from "wasi:filesystem/types@0.2.12";
import { closing, type Path, segments, within } from "./mounts.ts";

type Options = BufferEncoding | { encoding?: BufferEncoding | null; flag?: string } | null;
type Data = string | ArrayBufferView;

const FOLLOW = { symlinkFollow: true };
const READ_SIZE = 1n << 20n;

function settings(options?: Options): { encoding?: BufferEncoding | null; flag?: string } {
  return typeof options === "string" ? { encoding: options } : (options ?? {});
}

function kind(type: DescriptorType) {
  return {
    isFile: () => type === "regular-file",
    isDirectory: () => type === "directory",
    isSymbolicLink: () => type === "symbolic-link",
  };
}

function status(path: Path, symlinkFollow: boolean) {
  const found = within("stat", path, (root, rest) => root.statAt({ symlinkFollow }, rest));
  const { seconds = 0n, nanoseconds = 0 } = found.dataModificationTimestamp ?? {};
  const mtimeMs = Number(seconds) * 1e3 + nanoseconds / 1e6;
  return { ...kind(found.type), size: Number(found.size), mtimeMs, mtime: new Date(mtimeMs) };
}

function entries(path: Path) {
  const found = within("scandir", path, (root, rest) =>
    closing(root.openAt(FOLLOW, rest, { directory: true }, { read: true }), (directory) =>
      closing(directory.readDirectory(), (stream) => {
        const all = [];
        for (let entry = stream.readDirectoryEntry(); entry; entry = stream.readDirectoryEntry())
          all.push(entry);
        return all;
      }),
    ),
  );
  found.sort((a, b) => (a.name < b.name ? -1 : 1));
  return found.map(({ name, type }) => ({ name, parentPath: `/${segments(path).join("/")}`, ...kind(type) }));
}

function descendants(path: Path): ReturnType<typeof entries> {
  const below = (entry: ReturnType<typeof entries>[number]) =>
    entry.isDirectory() ? descendants(`${entry.parentPath}/${entry.name}`) : [];
  return entries(path).flatMap((entry) => [entry, ...below(entry)]);
}

export function readFileSync(path: Path, options?: Options): string | Buffer {
  const chunks: Uint8Array[] = [];
  within("open", path, (root, rest) =>
    closing(root.openAt(FOLLOW, rest, {}, { read: true }), (file) => {
      for (let offset = 0n, ended = false; !ended;) {
        const [chunk, end] = file.read(READ_SIZE, offset);
        chunks.push(chunk);
        offset += BigInt(chunk.length);
        ended = end || chunk.length === 0;
      }
    }),
  );
  const [bytes, { encoding }] = [Buffer.concat(chunks), settings(options)];
  if (!encoding) return bytes;
  // The engine's decoder is native, and Buffer's is not.
  return /^utf-?8$/i.test(encoding)
    ? new TextDecoder("utf-8", { ignoreBOM: true }).decode(bytes)
    : bytes.toString(encoding);
}

function toBytes(data: Data, encoding?: BufferEncoding | null): Uint8Array {
  if (typeof data === "string")
    return encoding ? Buffer.from(data, encoding) : new TextEncoder().encode(data);
  if (ArrayBuffer.isView(data)) return new Uint8Array(data.buffer, data.byteOffset, data.byteLength);
  throw new TypeError(`the data to write must be a string or bytes, and is of type ${typeof data}`);
}

export function writeFileSync(path: Path, data: Data, options?: Options): void {
  const { encoding, flag = "w" } = settings(options);
  const bytes = toBytes(data, encoding);
  const how = { create: !flag.includes("r"), truncate: flag.includes("w"), exclusive: flag.includes("x") };
  within("open", path, (root, rest) =>
    closing(root.openAt(FOLLOW, rest, how, { write: true }), (file) => {
      const start = flag.includes("a") ? file.stat().size : 0n;
      for (let done = 0; done < bytes.length;) {
        done += Number(file.write(bytes.slice(done), start + BigInt(done)));
      }
    }),
  );
}

export function appendFileSync(path: Path, data: Data, options?: Options): void {
  writeFileSync(path, data, { flag: "a", ...settings(options) });
}

export function copyFileSync(from: Path, to: Path): void {
  writeFileSync(to, readFileSync(from));
}

export function statSync(path: Path, options?: { throwIfNoEntry?: boolean }) {
  return options?.throwIfNoEntry === false && !existsSync(path) ? undefined : status(path, true);
}

export function lstatSync(path: Path) {
  return status(path, false);
}

export function accessSync(path: Path): void {
  status(path, true);
}

export function existsSync(path: Path): boolean {
  try {
    accessSync(path);
    return true;
  } catch {
    return false;
  }
}

export function readdirSync(path: Path, options?: { withFileTypes?: boolean; recursive?: boolean }) {
  const found = options?.recursive ? descendants(path) : entries(path);
  if (options?.withFileTypes) return found;
  const depth = segments(path).length;
  return found.map(({ parentPath, name }) => [...segments(parentPath).slice(depth), name].join("/"));
}

export function mkdirSync(path: Path, options?: { recursive?: boolean }): void {
  if (options?.recursive && existsSync(path) && status(path, true).isDirectory()) return;
  within("mkdir", path, (root, rest) => {
    if (options?.recursive && rest.includes("/")) mkdirSync(segments(path).slice(0, -1).join("/"), options);
    root.createDirectoryAt(rest);
  });
}

export function unlinkSync(path: Path): void {
  within("unlink", path, (root, rest) => root.unlinkFileAt(rest));
}

export function rmdirSync(path: Path): void {
  within("rmdir", path, (root, rest) => root.removeDirectoryAt(rest));
}

export function rmSync(path: Path, options?: { recursive?: boolean; force?: boolean }): void {
  try {
    if (options?.recursive && lstatSync(path).isDirectory()) {
      for (const { parentPath, name } of entries(path)) rmSync(`${parentPath}/${name}`, options);
      rmdirSync(path);
    } else {
      unlinkSync(path);
    }
  } catch (error) {
    if (!options?.force || (error as { code?: string }).code !== "ENOENT") throw error;
  }
}

export function renameSync(from: Path, to: Path): void {
  const [target, name] = within("rename", to, (root, rest) => [root, rest] as const);
  within("rename", from, (root, rest) => root.renameAt(rest, target, name));
}
