import { randomBytes } from "node:crypto";

export function main() {
  return [Math.random(), crypto.randomUUID(), randomBytes(16).toString("hex")];
}
