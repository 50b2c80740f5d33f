import assert from 'node:assert/strict';
import fc from 'fast-check';
import { inChunks, play, receive, scenario } from './streams.js';

const LAST = { jsonrpc: '2.0', method: 'last' };
const totals = { streams: 0, damaged: 0, messages: 0, bytes: 0 };
const damage = fc.array(fc.tuple(fc.nat(), fc.nat(255)), { maxLength: 12 });

const property = fc.property(scenario, damage, fc.integer({ min: 64, max: 2000 }), (given, changes, limit) => {
  const { stream, expected, found } = play(given);
  assert.deepEqual(found, expected, `in ${JSON.stringify(String(stream))}`);

  // Whatever damage and a low limit make of the stream, the scanner is fit for the next message.
  for (const [at, byte] of changes) stream[at % stream.length] = byte;
  const { messages } = receive([...inChunks(stream, given.chunkSizes), `\n#\n${JSON.stringify(LAST)}\n`], [], limit);
  assert.deepEqual(messages.at(-1), LAST, `after ${JSON.stringify(String(stream))}`);

  totals.streams++;
  totals.damaged += Number(changes.length > 0);
  totals.messages += expected.length;
  totals.bytes += stream.length;
});

export function fuzzScanner(seconds: number, seed: number): void {
  console.log(`Fuzzing the stdio scanner for ${seconds} s with seed ${seed}.`);
  fc.assert(property, { seed, numRuns: Number.MAX_SAFE_INTEGER, interruptAfterTimeLimit: seconds * 1000 });
  console.log('No crash, and no message lost, forged or out of order:', totals);
}
