// Judges and prints what the row `tenants` has measured.

import { machine, table } from '../report.mjs';
import { MB } from './noisy-server.mjs';

const MAX_BLOCK_MS = 250;
/** Room for the code that is loaded and compiled on first use. */
const HEAP_SLACK_BYTES = 16 * MB;

const whole = (value) => (value === undefined ? '' : (Math.round(value) || 0).toLocaleString('en'));
const megabytes = (bytes) => whole(bytes && bytes / MB);

export const hasReturned = ({ sockets, bytes }) => sockets <= 0 && bytes <= HEAP_SLACK_BYTES;

function wasExerted({ seen, atLeast = 1, told }, tally) {
  return (!seen || tally.seen[seen] >= atLeast) && told.some((kind) => tally.told[kind] > 0);
}

/** One sentence for each target that an input has missed. */
export function faultsOf({ input, death, failure, quiet, peaks, heldBytes, left, tally }) {
  if (death) return [`The process died: ${death}`];
  return [
    failure,
    quiet.made === 0 && 'No quiet call ended.',
    quiet.failed > 0 && `Quiet calls failed, the first with: ${quiet.firstFailure}.`,
    !(peaks.block < MAX_BLOCK_MS) && `The event loop was blocked for ${whole(peaks.block)} ms.`,
    heldBytes - left?.bytes > input.maxHeldBytes &&
      `It held ${megabytes(heldBytes - left.bytes)} MB for its clients, of ${megabytes(input.maxHeldBytes)} allowed.`,
    left && !hasReturned(left) && `${left.sockets} sockets and ${megabytes(left.bytes)} MB were left.`,
    !failure && !wasExerted(input.proof, tally) && 'The input did not exert its load.',
  ].filter(Boolean);
}

const FIGURES = {
  Input: ({ name }) => `\`${name}\``,
  Lived: ({ death }) => (death ? '**no**' : 'yes'),
  'Quiet calls': ({ quiet }) => whole(quiet.made),
  Failed: ({ quiet }) => whole(quiet.failed),
  'Slowest (ms)': ({ quiet }) => whole(quiet.slowest),
  'Longest block (ms)': ({ peaks }) => whole(peaks.block),
  'By the clock (ms)': ({ peaks }) => whole(peaks.gap),
  'Peak heap (MB)': ({ peaks }) => megabytes(peaks.heap),
  'Peak RSS (MB)': ({ peaks }) => megabytes(peaks.rss),
  'Peak sockets: clients, servers': ({ peaks }) => `${whole(peaks.clients)}, ${whole(peaks.servers)}`,
  'Sockets left': ({ left }) => whole(left?.sockets),
  'Heap left (MB)': ({ left }) => megabytes(left?.bytes),
  'Time (s)': ({ seconds }) => whole(seconds),
  Holds: (result) => (faultsOf(result).length === 0 ? 'yes' : '**no**'),
};

function describeLoad(result) {
  const { name, input, tally, heldBytes } = result;
  const counts = (byKey, details = {}) =>
    Object.entries(byKey)
      .map(([key, count]) => `${whole(count)} ${key}${details[key] ? ` ("${details[key]}")` : ''}`)
      .join(', ') || 'nothing';
  return [
    `- \`${name}\`: ${input.title}.`,
    `The server saw: ${counts(tally.seen)}.`,
    `The client was told: ${counts(tally.told, tally.details)}.`,
    ...(heldBytes === undefined ? [] : [`Held before it left: ${megabytes(heldBytes)} MB.`]),
    ...faultsOf(result).map((fault) => `**${fault}**`),
  ].join('\n  ');
}

export function report(results) {
  const lines = results.map((result) => Object.values(FIGURES).map((figure) => figure(result)));
  return [table(Object.keys(FIGURES), lines), results.map(describeLoad).join('\n'), machine().join('\n')].join('\n\n');
}
