// npm run soak: 100,000 calls on 10 servers, while one of them is killed every 200 ms.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import winston from 'winston';
import { createClientManager } from '../../dist/src/index.js';

const [CALLS, BASELINE_CALLS, SERVERS, IN_FLIGHT, KILL_EVERY_MS] = [100_000, 20_000, 10, 50, 200];

const folder = mkdtempSync(join(tmpdir(), 'patchbay-soak-'));
const [journal, pids] = [join(folder, 'journal'), join(folder, 'pids')];
const linesOf = (path) => readFileSync(path, 'utf8').split('\n').filter(Boolean);
const script = fileURLToPath(new URL('server.mjs', import.meta.url));
const names = Array.from({ length: SERVERS }, (_, index) => `s${index}`);
const targetOf = (call) => names[call % SERVERS];

const manager = createClientManager({ confirmation: 'allow', logger: winston.createLogger({ silent: true }) });
const configOf = (name) => [name, { command: process.execPath, args: [script, name, journal, pids] }];
await manager.initializeFromConfig(Object.fromEntries(names.map(configOf)), 'strict');
// All ten tools are called "work", so nine are reached by a remapped name.
const toolOf = new Map(Object.values(await manager.getAllTools()).map(({ server, name }) => [server, name]));

const outcomes = { answered: 0 };
const wasAnswered = new Uint8Array(CALLS);
const livePids = new Map();
const killed = new Set();
let nextCall = 0;

function killOne() {
  const [name, pid] = [...livePids][Math.floor(Math.random() * livePids.size)] ?? [];
  if (!livePids.delete(name)) return;
  killed.add(pid);
  process.kill(pid, 'SIGKILL');
}

async function callUntil(end) {
  while (nextCall < end) {
    const call = nextCall++;
    const result = await manager.executeTool(toolOf.get(targetOf(call)), { call }).catch(({ code }) => {
      outcomes[code] = (outcomes[code] ?? 0) + 1;
    });
    if (!result) continue;
    const [answeredCall, name, pid] = result.content[0].text.split(' ');
    assert.deepEqual([Number(answeredCall), name], [call, targetOf(call)], 'An answer went to the wrong call.');
    if (!killed.has(Number(pid))) livePids.set(name, Number(pid));
    wasAnswered[call] = 1;
    outcomes.answered++;
  }
}

/** The heap after GC, once the calls up to `end` have settled. */
async function heapAfter(end) {
  const killer = setInterval(killOne, KILL_EVERY_MS);
  await Promise.all(Array.from({ length: IN_FLIGHT }, () => callUntil(end)));
  clearInterval(killer);
  globalThis.gc();
  globalThis.gc();
  return process.memoryUsage().heapUsed / 2 ** 20;
}

const start = performance.now();
const [baselineMb, finalMb] = [await heapAfter(BASELINE_CALLS), await heapAfter(CALLS)];
const seconds = (performance.now() - start) / 1000;
await manager.close();

const runs = linesOf(journal).map((line) => line.split(' '));
const ran = new Set(runs.map(([call]) => Number(call)));
const faults = {
  unsettled: CALLS - Object.values(outcomes).reduce((sum, count) => sum + count),
  ranOnWrongServer: runs.filter(([call, name]) => targetOf(Number(call)) !== name).length,
  ranTwice: runs.length - ran.size,
  answeredWithoutRunning: wasAnswered.filter((answered, call) => answered && !ran.has(call)).length,
  processesLeft: execFileSync('ps', ['-A', '-ww', '-o', 'args='], { encoding: 'utf8' }).split(journal).length - 1,
};
const growth = finalMb / baselineMb - 1;
console.log(`${CALLS} calls in ${seconds.toFixed(0)} s, ${killed.size} kills, ${linesOf(pids).length} starts`);
console.log(outcomes, faults);
console.log(`Heap: ${baselineMb.toFixed(1)} MB, then ${finalMb.toFixed(1)} MB (${(growth * 100).toFixed(1)}%)`);
rmSync(folder, { recursive: true });

assert.deepEqual(Object.values(faults), [0, 0, 0, 0, 0]);
assert.ok(outcomes.OUTCOME_UNKNOWN > 0, 'No kill caught a call, so the run shows nothing.');
assert.ok(outcomes.answered > CALLS * 0.9, 'Too few calls were answered.');
assert.ok(growth <= 0.1, 'The heap grew by more than 10%.');
