// Measures search quality and speed: npm run bench:search -- <folder> [options]
// Each subfolder is one set, with a catalog.json and any number of queries*.json. docs/search.md gives the format.
import { appendFileSync, existsSync, readdirSync, readFileSync } from 'node:fs';
import { cpus } from 'node:os';
import { join, resolve } from 'node:path';
import { parseArgs } from 'node:util';
import { EmbeddingSearch, KeywordSearch, MemoryStore } from 'mcp-patchbay';
import winston from 'winston';
import { localModel } from '../../examples/local-embeddings/local-model.js';
import { requestEmbeddings } from '../../plugins/search/endpoint.js';
import { reportExamples } from './search-examples.js';

const USAGE = `Usage: npm run bench:search -- <folder whose subfolders hold catalog.json and queries*.json>
  --local                                        also by meaning, with the model of examples/local-embeddings
  --embeddings <url> --embedding-model <name>    also by meaning, with an OpenAI-compatible endpoint
  --vectors <file>                               keep that model's vectors in a file, for the next run
  --examples                                     only what example queries gain
  --seed <text>                                  draw other examples; by default, 1`;
const LARGE_CATALOGUE = 10_000;
const TIMED_QUERIES = 300;

const readJson = (...path) => JSON.parse(readFileSync(join(...path), 'utf8'));
const quantile = (numbers, share) => numbers.toSorted((a, b) => a - b)[Math.floor((numbers.length - 1) * share)];
const percent = (hits) => `${((100 * hits.filter(Boolean).length) / hits.length).toFixed(1)}%`;

/** The process's CPU time, which other work on the machine does not lengthen. */
function cpuMs() {
  const { user, system } = process.cpuUsage();
  return (user + system) / 1000;
}

async function timed(work) {
  const start = cpuMs();
  await work();
  return cpuMs() - start;
}

/** How long the work takes, and the longest that it holds the event loop. */
async function timedWithBlock(work) {
  let last = { cpu: cpuMs(), clock: performance.now() };
  let block = 0;
  const tick = () => {
    const now = { cpu: cpuMs(), clock: performance.now() };
    // Each is an upper bound: the clock counts other processes, and CPU time counts V8's other threads.
    block = Math.max(block, Math.min(now.cpu - last.cpu, now.clock - last.clock));
    last = now;
  };
  const timer = setInterval(tick, 1);
  const total = await timed(work);
  tick();
  clearInterval(timer);
  return `${total.toFixed(0)} ms, and blocks the event loop for at most ${block.toFixed(0)} ms`;
}

/** Embeds each text once. The file has a line of JSON for each: the text, and its vector as base64 of 32-bit floats. */
function remembering(embed, file) {
  const lines = file && existsSync(file) ? readFileSync(file, 'utf8').split('\n').filter(Boolean) : [];
  const decode = (base64) => new Float32Array(new Uint8Array(Buffer.from(base64, 'base64')).buffer);
  const known = new Map(lines.map((line) => JSON.parse(line)).map(([text, base64]) => [text, decode(base64)]));
  return async (texts) => {
    const missing = texts.filter((text) => !known.has(text));
    for (const [index, numbers] of (missing.length > 0 ? await embed(missing) : []).entries()) {
      const vector = Float32Array.from(numbers);
      known.set(missing[index], vector);
      if (file)
        appendFileSync(file, `${JSON.stringify([missing[index], Buffer.from(vector.buffer).toString('base64')])}\n`);
    }
    return texts.map((text) => known.get(text));
  };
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

/** A search that fell back on keywords would pass for one by meaning, so a warning ends the run. */
const logger = winston.createLogger({ level: 'warn', transports: new winston.transports.Console() });
logger.on('data', ({ level }) => level === 'warn' && process.exit(1));

const changesFor = (catalogue) =>
  catalogue.map((entry) => ({ server: entry.server, added: registered(entry), removed: [], updated: [] }));

async function indexOf(plugin, changes) {
  const index = plugin.createIndex({ store: new MemoryStore(), logger, signal: new AbortController().signal });
  for (const change of changes) index.update(change);
  await index.ready();
  return index;
}

async function reportQuality(title, plugin, sets) {
  console.log(`\n| ${title} | Count | Hit at 1 | Hit at 5 | Even rows, at 5 | Odd rows, at 5 |`);
  console.log('| --- | --- | --- | --- | --- | --- |');
  for (const { catalogue, files } of sets) {
    const index = await indexOf(plugin, changesFor(catalogue));
    for (const { name, queries } of files) {
      const ranks = [];
      for (const { query, gold } of queries) {
        const isGold = ({ tool }) => gold.some((one) => one.server === tool.server && one.tool === tool.originalName);
        ranks.push((await index.search(query, { limit: 5 })).findIndex(isGold));
      }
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

async function reportSpeed(title, plugin, sets) {
  const catalogue = largeCatalogue(sets, LARGE_CATALOGUE);
  const queries = sets.flatMap(({ files }) => files.map((file) => file.queries));
  console.log(`\n${title}, ${LARGE_CATALOGUE} tools, in CPU time; Node ${process.version}, ${cpus()[0]?.model}`);
  let index;
  const oneServer = [{ server: 'all', tools: catalogue.flatMap(registered) }];
  for (const servers of [oneServer, catalogue]) {
    const changes = changesFor(servers);
    const first = await timedWithBlock(async () => {
      index = await indexOf(plugin, changes);
      await index.search(queries[0][0].query, { limit: 5 });
    });
    console.log(`- The first search, with ${servers.length} server${servers.length > 1 ? 's' : ''}, takes ${first}.`);
  }
  const times = [];
  for (let turn = 0; turn < TIMED_QUERIES; turn++) {
    const set = queries[turn % queries.length];
    const { query } = set[Math.floor((turn * set.length) / TIMED_QUERIES)];
    times.push(await timed(() => index.search(query, { limit: 5 })));
  }
  const [median, high] = [0.5, 0.95].map((share) => quantile(times, share).toFixed(1));
  console.log(`- A later search takes ${median} ms at the median, and ${high} ms at the 95th percentile.`);
}

const text = { type: 'string' };
const { positionals, values } = parseArgs({
  allowPositionals: true,
  options: {
    local: { type: 'boolean' },
    embeddings: text,
    'embedding-model': text,
    vectors: text,
    seed: text,
    examples: { type: 'boolean' },
  },
});
const { local, embeddings: url, 'embedding-model': model, vectors } = values;
const given = (path) => path && resolve(process.env.INIT_CWD ?? '', path);
const sets = positionals[0] ? readSets(given(positionals[0])) : [];
if (sets.length === 0 || Boolean(url) !== Boolean(model)) {
  console.error(USAGE);
  process.exit(2);
}

async function report(title, search) {
  if (!values.examples) await reportQuality(title, search, sets);
  for (const set of sets) await reportExamples(title, { search, logger }, set, values.seed ?? '1');
}

if (!values.examples) {
  await reportSpeed('By words', new KeywordSearch(), sets);
  // Stand-in vectors of the local model's length, which leave only the index's own work to be timed.
  const noise = Array.from({ length: 384 }, Math.random);
  const instant = new EmbeddingSearch({ model: 'none', embed: (texts) => texts.map(() => noise) });
  await reportSpeed("By meaning, without the model's time", instant, sets);
}
await report('By words', new KeywordSearch());
if (local || url) {
  await using worker = local ? localModel() : undefined;
  const endpoint = { url, model, apiKey: process.env.PATCHBAY_EMBEDDINGS_API_KEY };
  const options = worker?.options ?? { model, embed: (texts) => requestEmbeddings(endpoint, texts) };
  const embed = remembering(options.embed, given(vectors));
  await report(`By meaning, with ${String(options.model)}`, new EmbeddingSearch({ ...options, embed }));
}
