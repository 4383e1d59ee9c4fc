# shellcheck shell=bash

need_maturin() { need_python_tools maturin==1.17.1; }

# pack_npm VERSION FOLDER: the package `hookonce`, which is the library and the launcher of the binary.
pack_npm() (
  need_node_modules packages/npm
  rm -rf packages/npm/lib
  npm run --prefix packages/npm --silent build
  staged=$(mktemp -d)
  trap 'rm -rf "$staged"' EXIT
  cp -R packages/npm/{bin,lib,package.json} LICENSE README.md "$staged"
  cd "$staged" || exit
  npm pkg delete scripts devDependencies
  npm pkg set version="$1" optionalDependencies.hookonce-{linux,darwin}-{x64,arm64}="$1"
  npm pack --silent --pack-destination "$2" >/dev/null
)
