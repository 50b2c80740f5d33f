// Measures the default ranker's quality and speed: npm run bench:search -- <folder>
// Each subfolder is one set, with a catalog.json and any number of queries*.json. docs/search.md gives the format.
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { cpus } from 'node:os';
import { join, resolve } from 'node:path';
import { KeywordSearch } from '../../plugins/search/index.js';

const LARGE_CATALOGUE = 10_000;
const TIMED_QUERIES = 500;

const readJson = (...path) => JSON.parse(readFileSync(join(...path), 'utf8'));
const quantile = (numbers, share) => numbers.toSorted((a, b) => a - b)[Math.floor((numbers.length - 1) * share)];
const percent = (hits) => `${((100 * hits.filter(Boolean).length) / hits.length).toFixed(1)}%`;

function timed(work) {
  const start = performance.now();
  work();
  return performance.now() - start;
}

function readSets(root) {
  const folders = existsSync(root) ? ['.', ...readdirSync(root)] : [];
  return folders
    .filter((folder) => existsSync(join(root, folder, 'catalog.json')))
    .map((folder) => ({
      catalogue: readJson(root, folder, 'catalog.json'),
      files: readdirSync(join(root, folder))
        .filter((file) => /^queries.*\.json$/.test(file))
        .map((file) => ({ name: join(folder, file), queries: readJson(root, folder, file) })),
    }));
}

const registered = ({ server, tools }) =>
  tools.map((tool) => ({ inputSchema: {}, ...tool, name: `${server}__${tool.name}`, originalName: tool.name, server }));

function indexOf(catalogue) {
  const index = new KeywordSearch().createIndex();
  for (const entry of catalogue) {
    index.update({ server: entry.server, added: registered(entry), removed: [], updated: [] });
  }
  return index;
}

function reportQuality(sets) {
  console.log('| Queries | Count | Hit at 1 | Hit at 5 | Even rows, at 5 | Odd rows, at 5 |');
  console.log('| --- | --- | --- | --- | --- | --- |');
  for (const { catalogue, files } of sets) {
    const index = indexOf(catalogue);
    for (const { name, queries } of files) {
      const ranks = queries.map(({ query, gold }) =>
        index
          .search(query, { limit: 5 })
          .findIndex(({ tool }) => gold.some((one) => one.server === tool.server && one.tool === tool.originalName)),
      );
      const hits = ranks.map((rank) => rank >= 0);
      const halves = [0, 1].map((parity) => hits.filter((_, row) => row % 2 === parity));
      const figures = [ranks.map((rank) => rank === 0), hits, ...halves].map(percent);
      console.log(`| ${[name, queries.length, ...figures].join(' | ')} |`);
    }
  }
}

/** The sets' servers, repeated under new names until they have `size` tools. */
function largeCatalogue(sets, size) {
  const servers = sets.flatMap(({ catalogue }) => catalogue);
  const catalogue = [];
  for (let left = size; left > 0; left -= catalogue.at(-1).tools.length) {
    const { server, tools } = servers[catalogue.length % servers.length];
    catalogue.push({ server: `${server}-${catalogue.length}`, tools: tools.slice(0, left) });
  }
  return catalogue;
}

function reportSpeed(sets) {
  const catalogue = largeCatalogue(sets, LARGE_CATALOGUE);
  let index;
  const buildMs = timed(() => (index = indexOf(catalogue)));
  const updates = catalogue.map((entry) =>
    timed(() => index.update({ server: entry.server, added: [], removed: [], updated: registered(entry) })),
  );
  console.log(
    `\n${LARGE_CATALOGUE} tools on ${catalogue.length} servers; Node ${process.version}, ${cpus()[0]?.model}`,
  );
  console.log(
    `Indexing: ${buildMs.toFixed(0)} ms. One server again: median ${quantile(updates, 0.5).toFixed(2)} ms.\n`,
  );
  console.log('| Queries | Median | 95th percentile |\n| --- | --- | --- |');
  for (const { name, queries } of sets.flatMap(({ files }) => files)) {
    const times = Array.from({ length: TIMED_QUERIES }, (_, turn) => {
      const { query } = queries[Math.floor((turn * queries.length) / TIMED_QUERIES)];
      return timed(() => index.search(query, { limit: 5 }));
    });
    console.log(`| ${name} | ${quantile(times, 0.5).toFixed(2)} ms | ${quantile(times, 0.95).toFixed(2)} ms |`);
  }
}

const [folder] = process.argv.slice(2);
const sets = folder ? readSets(resolve(process.env.INIT_CWD ?? '', folder)) : [];
if (sets.length === 0) {
  console.error('Usage: npm run bench:search -- <folder whose subfolders hold catalog.json and queries*.json>');
  process.exit(2);
}
reportQuality(sets);
reportSpeed(sets);
