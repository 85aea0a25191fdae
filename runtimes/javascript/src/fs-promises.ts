/** `node:fs/promises`. Files are never slow enough to wait for, so each call finishes at once. */

import * as files from "./files.ts";

function promised<Values extends unknown[], Result>(operation: (...values: Values) => Result) {
  return async (...values: Values): Promise<Result> => operation(...values);
}

export const access = promised(files.accessSync);
export const appendFile = promised(files.appendFileSync);
export const copyFile = promised(files.copyFileSync);
export const lstat = promised(files.lstatSync);
export const mkdir = promised(files.mkdirSync);
export const readdir = promised(files.readdirSync);
export const readFile = promised(files.readFileSync);
export const rename = promised(files.renameSync);
export const rm = promised(files.rmSync);
export const rmdir = promised(files.rmdirSync);
export const stat = promised(files.statSync);
export const unlink = promised(files.unlinkSync);
export const writeFile = promised(files.writeFileSync);

export default {
  access,
  appendFile,
  copyFile,
  lstat,
  mkdir,
  readdir,
  readFile,
  rename,
  rm,
  rmdir,
  stat,
  unlink,
  writeFile,
};
