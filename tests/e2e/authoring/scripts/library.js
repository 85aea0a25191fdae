import { createHash, createHmac } from "node:crypto";
import * as fs from "node:fs/promises";
import path from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { format } from "node:util";

function countTicks(most) {
  return new Promise((resolve) => {
    let ticks = 0;
    const timer = setInterval(() => {
      ticks += 1;
      if (ticks < most) return;
      clearInterval(timer);
      resolve(ticks);
    }, 1);
  });
}

export default async function () {
  const url = new URL("/b", "https://a.test/a");
  url.searchParams.set("q", "x y");
  const digest = await crypto.subtle.digest("SHA-256", new TextEncoder().encode("abc"));
  console.log("%d rows", 2, { ok: true });
  const order = [];
  await Promise.all([
    sleep(5).then(() => order.push("late")),
    Promise.resolve().then(() => order.push("soon")),
  ]);
  await fs.mkdir("/data/tree/sub", { recursive: true });
  await fs.writeFile("/data/tree/a.txt", Buffer.from("a"));
  await fs.copyFile("/data/tree/a.txt", "/data/tree/sub/c.txt");
  await fs.rename("/data/tree/a.txt", "/data/tree/b.txt");
  // More than a step may hold open at once.
  for (let round = 0; round < 1100; round++) await fs.readFile("/data/tree/b.txt");
  const files = await fs.readdir("/data/tree", { recursive: true });
  await fs.rm("/data/tree", { recursive: true });
  return {
    url: url.href,
    subtle: Buffer.from(digest).toString("hex").slice(0, 8),
    hash: createHash("sha256").update("abc").digest("hex").slice(0, 8),
    hmac: createHmac("sha256", "key").update("abc").digest("hex").slice(0, 8),
    md5: createHash("md5").update("abc").digest("hex").slice(0, 8),
    sha512: createHmac("sha512", "key").update("abc").digest("hex").slice(0, 8),
    plain: "café".normalize("NFD").replace(/[\u0300-\u036f]/g, ""),
    base64: [Buffer.from("é").toString("base64"), btoa("hi")],
    path: path.join("/a/b", "..", "c.txt"),
    format: format("%d of %s", 1, "two"),
    order,
    ticks: await countTicks(3),
    clone: structuredClone({ n: 1 }),
    files,
    left: await fs.stat("/data/tree").then(Boolean, () => false),
  };
}
