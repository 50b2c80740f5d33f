// Measures the built package beside other MCP clients, and prints Markdown tables.
//
//   npm run bench                                  every row, twice
//   npm run bench -- stdio import --rounds 7       some rows, with more rounds
//   npm run bench -- --quick                       one short round, to see that everything runs
//   npm run bench -- tenants --input tasks         the row `tenants` with some of its inputs

import { execFileSync, execSync } from 'node:child_process';
import { existsSync, mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { parseArgs } from 'node:util';
import { median, report } from './report.mjs';
import { ROWS } from './rows.mjs';
import { INPUTS } from './tenants/inputs.mjs';
import { runTenants } from './tenants/run.mjs';

const HERE = fileURLToPath(new URL('.', import.meta.url));
/** It runs once, has a report of its own, and fails the command if it misses a target. */
const TENANTS = 'tenants';
const ROW_NAMES = [...Object.keys(ROWS), TENANTS];
const WORKER_TIMEOUT_MS = 5 * 60_000;
const TRACING = ['LANGSMITH_TRACING', 'LANGSMITH_TRACING_V2', 'LANGCHAIN_TRACING', 'LANGCHAIN_TRACING_V2'];
/** No client reports to anyone, logs, or goes through a proxy. */
const ENV = {
  ...process.env,
  ...Object.fromEntries(TRACING.map((name) => [name, 'false'])),
  OTEL_SDK_DISABLED: 'true',
  DO_NOT_TRACK: '1',
  MCP_DEBUG: '',
  // Only ours passes it on to its servers, and a Node server then spends as long on that file as on starting.
  NODE_EXTRA_CA_CERTS: undefined,
  NO_PROXY: '127.0.0.1',
  no_proxy: '127.0.0.1',
};

function readArguments() {
  try {
    const options = {
      rounds: { type: 'string' },
      quick: { type: 'boolean', default: false },
      input: { type: 'string', multiple: true },
    };
    const { values, positionals } = parseArgs({ options, allowPositionals: true });
    const unknown = positionals.find((name) => !ROW_NAMES.includes(name));
    if (unknown !== undefined) throw new Error(`There is no row "${unknown}".`);
    const { quick: isQuick, rounds = isQuick ? '1' : '2' } = values;
    if (!/^[1-9]\d*$/.test(rounds)) throw new Error('--rounds takes a whole number from 1.');
    const { input: inputs = isQuick ? ['subscriptions'] : Object.keys(INPUTS) } = values;
    if (!inputs.every((name) => Object.hasOwn(INPUTS, name)))
      throw new Error(`--input takes one of: ${Object.keys(INPUTS).join(', ')}.`);
    return { names: positionals.length > 0 ? positionals : ROW_NAMES, roundCount: Number(rounds), isQuick, inputs };
  } catch (error) {
    console.error(
      `${error.message}\nUsage: npm run bench -- [${ROW_NAMES.join('] [')}] [--rounds N] [--quick] [--input NAME]`,
    );
    return process.exit(2);
  }
}

function installPeers() {
  const manifest = (...path) => {
    const file = join(HERE, ...path, 'package.json');
    return existsSync(file) ? JSON.parse(readFileSync(file, 'utf8')) : {};
  };
  const wanted = Object.entries(manifest().dependencies);
  if (wanted.every(([name, version]) => manifest('node_modules', name).version === version)) return;
  execSync('npm ci --ignore-scripts --no-audit --no-fund', { cwd: HERE, stdio: ['ignore', 2, 2] });
}

function runWorker(client, work, options) {
  // The SDKs' HTTP transports add a listener to one signal for each request, and Node would warn of each.
  const quiet = client === 'ours' ? [] : ['--disable-warning=MaxListenersExceededWarning'];
  const args = ['--expose-gc', ...quiet, join(HERE, 'worker.mjs'), client, work, JSON.stringify(options)];
  const stdio = ['ignore', 'pipe', 'inherit'];
  return JSON.parse(execFileSync(process.execPath, args, { env: ENV, stdio, timeout: WORKER_TIMEOUT_MS }));
}

/** The figures of each client. Each round starts with another, so that none always runs first. */
function runJob({ work, options, clients, processes = 1, needsPriming }, round, shared) {
  const order = clients.map((_, index) => clients[(index + round) % clients.length]);
  const measure = (client) => {
    if (needsPriming && round === 0) runWorker(client, work, { ...options, ...shared, isPriming: true });
    const runs = Array.from({ length: shared.isQuick ? 1 : processes }, () =>
      runWorker(client, work, { ...options, ...shared }),
    );
    return Object.fromEntries(Object.keys(runs[0]).map((figure) => [figure, median(runs.map((run) => run[figure]))]));
  };
  return Object.fromEntries(order.map((client) => [client, measure(client)]));
}

function runRows(names, { roundCount, isQuick }) {
  installPeers();
  const folder = mkdtempSync(join(tmpdir(), 'patchbay-bench-'));
  try {
    const results = names.map((name) => ({ name, row: ROWS[name], rounds: [] }));
    for (let round = 0; round < roundCount; round++) {
      for (const { name, row, rounds } of results) {
        console.error(`Round ${round + 1} of ${roundCount}: ${name}`);
        const figures = Object.entries(row.jobs).map(([job, definition]) => [
          job,
          runJob(definition, round, { folder, isQuick }),
        ]);
        rounds.push(Object.fromEntries(figures));
      }
    }
    console.log(report(results, isQuick));
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
}

const { names, inputs, ...settings } = readArguments();
const compared = names.filter((name) => name !== TENANTS);
if (compared.length > 0) runRows(compared, settings);
if (names.includes(TENANTS)) {
  const { text, holds } = await runTenants(inputs, ENV);
  console.log(compared.length > 0 ? `\n${text}` : text);
  if (!holds) process.exitCode = 1;
}
