import js from "@eslint/js";
import globals from "globals";
import typescript from "typescript-eslint";

export default [
  js.configs.recommended,
  ...typescript.configs.strict.map((config) => ({ ...config, files: ["**/*.ts"] })),
  { ignores: ["host/console/**"], languageOptions: { globals: globals.node } },
  { files: ["host/console/**/*.js"], languageOptions: { globals: globals.browser } },
];
