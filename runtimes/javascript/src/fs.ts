/** `node:fs`. */

import * as files from "./files.ts";
import promises from "./fs-promises.ts";

function withCallback(operation: (...values: never[]) => Promise<unknown>) {
  return (...values: unknown[]): void => {
    const callback = values.pop() as (error: unknown, result?: unknown) => void;
    operation(...(values as never[])).then((result) => callback(null, result), callback);
  };
}

export * from "./files.ts";
export { promises };
export const constants = { F_OK: 0, X_OK: 1, W_OK: 2, R_OK: 4 };
export const access = withCallback(promises.access);
export const appendFile = withCallback(promises.appendFile);
export const copyFile = withCallback(promises.copyFile);
export const lstat = withCallback(promises.lstat);
export const mkdir = withCallback(promises.mkdir);
export const readdir = withCallback(promises.readdir);
export const readFile = withCallback(promises.readFile);
export const rename = withCallback(promises.rename);
export const rm = withCallback(promises.rm);
export const rmdir = withCallback(promises.rmdir);
export const stat = withCallback(promises.stat);
export const unlink = withCallback(promises.unlink);
export const writeFile = withCallback(promises.writeFile);

export default {
  ...files,
  promises,
  constants,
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
