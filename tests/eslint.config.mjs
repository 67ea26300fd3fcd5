// `npm run lint` runs ESLint from the repository root, so that this covers scripts/ as well.
import js from "@eslint/js";
import globals from "globals";

export default [
  { ignores: ["**/.venv/", "daemon/dashboard/api.d.ts"] },
  js.configs.recommended,
  {
    // Browser globals are for the functions that tests evaluate in a page.
    languageOptions: { globals: { ...globals.node, ...globals.browser } },
    rules: {
      eqeqeq: "error",
      "no-unused-vars": ["error", { argsIgnorePattern: "^_" }],
      "prefer-const": "error",
    },
  },
];
