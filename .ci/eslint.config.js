import js from "@eslint/js";
import globals from "globals";

export default [
  js.configs.recommended,
  { files: ["tree/src/**"], languageOptions: { globals: globals.browser } },
  { files: ["tree/tests/**"], languageOptions: { globals: globals.node } },
];
