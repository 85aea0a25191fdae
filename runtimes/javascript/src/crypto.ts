/** `node:crypto`: jco's, with the common hashes that it lacks. */

import { Buffer } from "node:buffer";
import crypto from "node:crypto";
import { hmac } from "@noble/hashes/hmac";
import { md5 } from "@noble/hashes/legacy";
import { sha224, sha384, sha512 } from "@noble/hashes/sha2";

type Data = string | Uint8Array;

const HASHES = new Map(Object.entries({ md5, sha224, sha384, sha512 }));

function asInNode(state: { update(bytes: Uint8Array): unknown; digest(): Uint8Array }) {
  return {
    update(data: Data, encoding?: BufferEncoding) {
      state.update(typeof data === "string" ? Buffer.from(data, encoding) : data);
      return this;
    },
    digest(encoding?: BufferEncoding): string | Buffer {
      const bytes = Buffer.from(state.digest());
      return encoding ? bytes.toString(encoding) : bytes;
    },
  };
}

export function createHash(name: string) {
  const hash = HASHES.get(name.toLowerCase());
  return hash ? asInNode(hash.create()) : crypto.createHash(name);
}

export function createHmac(name: string, key: Data) {
  const hash = HASHES.get(name.toLowerCase());
  return hash ? asInNode(hmac.create(hash, key)) : crypto.createHmac(name, key);
}

export * from "node:crypto";
export default { ...crypto, createHash, createHmac };
