// Measures the built package beside other MCP clients, and prints Markdown tables.
//
//   npm run bench                                  every row
//   npm run bench -- stdio import --rounds 7       some rows, with more rounds

import { execFileSync, execSync } from 'node:child_process';
import { existsSync, mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { parseArgs } from 'node:util';
import { median, report } from './report.mjs';
import { ROWS } from './rows.mjs';

const HERE = fileURLToPath(new URL('.', import.meta.url));
const WORKER_TIMEOUT_MS = 5 * 60_000;
const TRACING = ['LANGSMITH_TRACING', 'LANGSMITH_TRACING_V2', 'LANGCHAIN_TRACING', 'LANGCHAIN_TRACING_V2'];
/** No client reports to anyone, logs, or goes through a proxy. */
const ENV = {
  ...process.env,
  ...Object.fromEntries(TRACING.map((name) => [name, 'false'])),
  OTEL_SDK_DISABLED: 'true',
  DO_NOT_TRACK: '1',
  MCP_DEBUG: '',
  NO_PROXY: '127.0.0.1',
  no_proxy: '127.0.0.1',
};

function readArguments() {
  try {
    const options = { rounds: { type: 'string', default: '3' } };
    const { values, positionals } = parseArgs({ options, allowPositionals: true });
    const unknown = positionals.find((name) => !Object.hasOwn(ROWS, name));
    if (unknown !== undefined) throw new Error(`There is no row "${unknown}".`);
    if (!/^[1-9]\d*$/.test(values.rounds)) throw new Error('--rounds takes a whole number from 1.');
    return { names: positionals.length > 0 ? positionals : Object.keys(ROWS), roundCount: Number(values.rounds) };
  } catch (error) {
    console.error(`${error.message}\nUsage: npm run bench -- [${Object.keys(ROWS).join('] [')}] [--rounds N]`);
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
  const args = ['--expose-gc', join(HERE, 'worker.mjs'), client, work, JSON.stringify(options)];
  const stdio = ['ignore', 'pipe', 'inherit'];
  return JSON.parse(execFileSync(process.execPath, args, { env: ENV, stdio, timeout: WORKER_TIMEOUT_MS }));
}

/** The figures of each client. Each round starts with another, so that none always runs first. */
function runJob({ work, options, clients, processes = 1, needsPriming }, round, folder) {
  const order = clients.map((_, index) => clients[(index + round) % clients.length]);
  const measure = (client) => {
    if (needsPriming && round === 0) runWorker(client, work, { ...options, folder, isPriming: true });
    const runs = Array.from({ length: processes }, () => runWorker(client, work, { ...options, folder }));
    return Object.fromEntries(Object.keys(runs[0]).map((figure) => [figure, median(runs.map((run) => run[figure]))]));
  };
  return Object.fromEntries(order.map((client) => [client, measure(client)]));
}

const { names, roundCount } = readArguments();
installPeers();
const folder = mkdtempSync(join(tmpdir(), 'patchbay-bench-'));
try {
  const results = names.map((name) => ({ name, row: ROWS[name], rounds: [] }));
  for (let round = 0; round < roundCount; round++) {
    for (const { name, row, rounds } of results) {
      console.error(`Round ${round + 1} of ${roundCount}: ${name}`);
      const figures = Object.entries(row.jobs).map(([job, definition]) => [job, runJob(definition, round, folder)]);
      rounds.push(Object.fromEntries(figures));
    }
  }
  console.log(report(results));
} finally {
  rmSync(folder, { recursive: true, force: true });
}
