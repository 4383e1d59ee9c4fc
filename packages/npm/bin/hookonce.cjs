#!/usr/bin/env node
// Runs the binary from this platform's package, and ends as it does.
"use strict";

const { spawn } = require("node:child_process");

/** @type {NodeJS.Signals[]} */
const FORWARDED = ["SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT"];

/** @type {(message: string) => never} */
function fail(message) {
  console.error(`error: ${message}`);
  process.exit(1);
}

/** @returns {string} */
function binary() {
  const name = `hookonce-${process.platform}-${process.arch}`;
  try {
    return require.resolve(`${name}/hookonce`);
  } catch {
    fail(
      `the package ${name} is not installed. Install hookonce again, with its optional dependencies. ` +
        "There is one for macOS and for Linux with glibc, on x64 and arm64; on Windows, use WSL.",
    );
  }
}

const child = spawn(binary(), process.argv.slice(2), { stdio: "inherit" });
for (const signal of FORWARDED) process.on(signal, () => child.kill(signal));
child.on("error", (error) => fail(`cannot start ${child.spawnfile}: ${error.message}`));
child.on("exit", (code, signal) => {
  // As a shell reports it, for the signals that Node itself ignores.
  process.exitCode = signal ? 128 + require("node:os").constants.signals[signal] : (code ?? 1);
  if (signal && FORWARDED.includes(signal)) process.removeAllListeners(signal).kill(process.pid, signal);
});
