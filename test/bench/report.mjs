import { readFileSync } from 'node:fs';
import { availableParallelism, cpus, totalmem } from 'node:os';
import { CLIENTS } from './clients.mjs';

/** `NaN` if any value is missing. */
export function median(values) {
  if (!values.every(Number.isFinite)) return NaN;
  const sorted = values.toSorted((a, b) => a - b);
  return (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
}

const shown = (value) =>
  Number.isNaN(value) ? 'unavailable' : value.toLocaleString('en', { maximumSignificantDigits: 3 });

export function table(head, rows) {
  const rule = head.map((_, column) => (column === 0 ? '---' : '---:'));
  return [head, rule, ...rows].map((cells) => `| ${cells.join(' | ')} |`).join('\n');
}

function figureLines({ row, rounds }) {
  return Object.entries(row.jobs).flatMap(([job, { shows, clients }]) =>
    Object.entries(shows).map(([figure, title]) => [
      title,
      ...Object.keys(CLIENTS).map((client) =>
        clients.includes(client) ? shown(median(rounds.map((round) => round[job][client][figure]))) : '',
      ),
    ]),
  );
}

function targetLines({ row, rounds }) {
  return row.targets.map((target) => {
    const values = rounds.map((round) => target.value((job, client) => round[job][client]));
    const middle = median(values);
    const [bound, holds] = judge(middle, target);
    if (Number.isNaN(middle)) return [target.title, shown(middle), '', bound, ''];
    const range = `${shown(Math.min(...values))} to ${shown(Math.max(...values))}`;
    return [target.title, shown(middle), range, bound, bound && (holds ? 'yes' : '**no**')];
  });
}

function judge(value, { atLeast, atMost }) {
  if (atLeast !== undefined) return [`at least ${shown(atLeast)}`, value >= atLeast];
  return atMost === undefined ? [''] : [`at most ${shown(atMost)}`, value <= atMost];
}

export const machine = () => [
  `Hardware: ${cpus()[0]?.model.trim()}, ${availableParallelism()} cores, ${Math.round(totalmem() / 2 ** 30)} GB.`,
  `Node ${process.versions.node} on ${process.platform} ${process.arch}.`,
];

/** Markdown for `results`: one `{ row, rounds }` for each row, where a round has figures by job and client. */
export function report(results, isQuick) {
  const { dependencies } = JSON.parse(readFileSync(new URL('package.json', import.meta.url), 'utf8'));
  const peers = Object.entries(dependencies).map(([name, version]) => `\`${name}\` ${version}`);
  return [
    table(['Work', ...Object.values(CLIENTS).map(({ title }) => title)], results.flatMap(figureLines)),
    table(['Comparison', 'Median', 'Range', 'Target', 'Holds'], results.flatMap(targetLines)),
    [
      ...(isQuick ? ['A quick run, with too little warm-up for its figures to be quoted.'] : []),
      `Medians of interleaved rounds: ${results[0].rounds.length}.`,
      ...machine(),
      `Peers: ${peers.join(', ')}.`,
    ].join('\n'),
  ].join('\n\n');
}
