const fs = require("node:fs");
const { readFile } = require("node:fs/promises");

exports.main = async () => {
  const text = await readFile("/data/in.txt", "utf8");
  console.log("read", text);
  fs.mkdirSync("/data/out/deep", { recursive: true });
  fs.writeFileSync("/data/out/deep/note.txt", `${text} ${process.env.WHO}`);
  await fs.promises.appendFile("/data/out/deep/note.txt", "!");
  process.stdout.write("no newline");
  const outside = await readFile("/elsewhere/file").catch((error) => error.code);
  return { args: process.argv.slice(2), names: fs.readdirSync("/data"), outside };
};
