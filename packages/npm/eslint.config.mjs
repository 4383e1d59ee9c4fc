import typescript from "typescript-eslint";

export default [
  ...typescript.configs.recommendedTypeChecked,
  { languageOptions: { parserOptions: { projectService: true } } },
  { files: ["bin/*"], rules: { "@typescript-eslint/no-require-imports": "off" } },
];
