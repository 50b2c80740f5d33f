import { spawn } from 'node:child_process';
import { basename } from 'node:path';
import type { Writable } from 'node:stream';
import { tryOrNothing } from '../../../contracts/errors.js';
import { ignore } from '../../async/waiting.js';
import { currentListing, endTrees, livingMembers, type Member, parseTable } from './process-table.js';
import { findProgram } from './programs.js';

/** A process can be given 255 handles, three of which are the standard ones. */
const MAX_HELD_INPUTS = 252;

/** Reads its orders from stdin, which closes when the host ends. Windows has then killed the children themselves. */
const SCRIPT = `// patchbay-watchdog
const { spawnSync } = require('node:child_process');
const helpers = { spawnSync, parseTable: ${String(parseTable)}, livingMembers: ${String(livingMembers)} };
require('node:stream/consumers').json(process.stdin).then(({ members, listing }) => {
  (${String(endTrees)})(members.map((member) => ({ until: Date.now(), ...member })), listing, helpers);
});`;

let stopCurrent: (() => Promise<unknown>) | undefined;
let allStopped: Promise<unknown> = Promise.resolve();

/**
 * Has `members` and their descendants killed when this process ends, for whatever reason. Until then the watchdog holds
 * `inputs` open. Otherwise a server behind `npx` would exit first, and nothing would lead to the browser that it left.
 *
 * A running process cannot be given a pipe, so each call starts a new watchdog. It resolves when the earlier ones have
 * exited, and so have let go of their inputs.
 */
export function watch(members: readonly Member[], inputs: readonly Writable[]): Promise<unknown> {
  const stopEarlier = stopCurrent;
  stopCurrent = members.length > 0 ? tryOrNothing(() => start(members, inputs)) : undefined;
  return (allStopped = Promise.all([allStopped, stopEarlier?.()]).then(ignore));
}

function start(members: readonly Member[], inputs: readonly Writable[]): (() => Promise<unknown>) | undefined {
  // In Electron or a single executable, `execPath` would start the application again.
  const isNode = basename(process.execPath).toLowerCase() === 'node.exe';
  const node = isNode ? process.execPath : findProgram('node.exe', process.env);
  if (node === undefined) return undefined;
  const listing = currentListing();
  const { cwd, env } = listing.options;
  const held = inputs.filter((input) => input.writable).slice(0, MAX_HELD_INPUTS);
  // Windows kills a Node process's children with it, unless they are detached.
  const child = spawn(node, ['--eval', SCRIPT], {
    stdio: ['pipe', 'ignore', 'ignore', ...held],
    cwd,
    env,
    detached: true,
  });
  const gone = new Promise((resolve) => child.on('exit', resolve).on('error', resolve));
  child.stdin?.on('error', ignore).write(JSON.stringify({ members, listing }));
  child.unref();
  return () => {
    child.ref();
    child.kill('SIGKILL');
    return gone;
  };
}
