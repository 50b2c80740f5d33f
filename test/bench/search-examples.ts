// What example queries gain: some of a set's queries become its tools' examples, and the others are searched for.
import { createHash } from 'node:crypto';
import { createClientManager } from 'mcp-patchbay';

const COUNTS = [5, 20];
const MOST = Math.max(...COUNTS);

const keyOf = ({ server, tool }) => JSON.stringify([server, tool]);
const normalised = (text) =>
  text
    .normalize('NFKC')
    .toLowerCase()
    .replace(/[^\p{L}\p{N}]/gu, '');
const mean = (numbers) => numbers.reduce((sum, number) => sum + Number(number), 0) / numbers.length;
const percent = (numbers) => `${(100 * mean(numbers)).toFixed(1)}%`;

function shuffled(items, textOf, seed) {
  return items
    .map((item) => ({
      item,
      lot: createHash('sha256')
        .update(`${seed} ${textOf(item)}`)
        .digest('hex'),
    }))
    .sort((a, b) => (a.lot < b.lot ? -1 : 1))
    .map(({ item }) => item);
}

/** Draws each tool's examples from the queries that have it as their only gold tool. No text is on both sides. */
function split(catalogue, queries, seed) {
  const distinct = new Map();
  for (const [row, entry] of queries.entries()) {
    if (!distinct.has(normalised(entry.query))) distinct.set(normalised(entry.query), { ...entry, row });
  }
  const overrides = catalogue.flatMap(({ server, tools }) =>
    tools.map(({ name }) => ({ server, tool: name, examples: [] })),
  );
  const examplesByTool = new Map<string, string[]>(overrides.map((override) => [keyOf(override), override.examples]));
  const heldOut = [];
  for (const entry of shuffled([...distinct.values()], ({ query }) => query, seed)) {
    const examples = entry.gold.length === 1 && examplesByTool.get(keyOf(entry.gold[0]));
    if (examples && examples.length < MOST) examples.push(entry.query);
    // The rankers are tuned on the even rows.
    else if (examples && entry.row % 2 === 1) heldOut.push({ query: entry.query, gold: keyOf(entry.gold[0]) });
  }
  return { overrides: shuffled(overrides, keyOf, seed), heldOut };
}

async function managerOf(catalogue, options) {
  const manager = createClientManager(options);
  for (const { server, tools } of catalogue) {
    manager.registerOnly({
      name: server,
      connect: async () => {},
      disconnect: async () => {},
      isConnected: () => true,
      listTools: async () => tools,
      callTool: async () => ({ content: [] }),
    });
  }
  await manager.initializeAll();
  return manager;
}

/** For each held-out query: its gold tool's rank, and whether that tool had examples. */
async function outcomesOf(manager, heldOut, chosen, count) {
  const overrides = chosen.map((override) => ({ ...override, examples: override.examples.slice(0, count) }));
  const toolset = manager.toolset({ overrides });
  const withExamples = new Set(chosen.map(keyOf));
  const outcomes = [];
  for (const { query, gold } of heldOut) {
    const results = await toolset.searchTools(query, { limit: 5 });
    const rank = results.findIndex(({ tool }) => keyOf({ server: tool.server, tool: tool.originalName }) === gold);
    outcomes.push({ gold, isFirst: rank === 0, isHit: rank >= 0, hasExamples: withExamples.has(gold) });
  }
  return outcomes;
}

function printRow(label, outcomes) {
  const byTool = new Map();
  for (const { gold, isHit } of outcomes) byTool.set(gold, [...(byTool.get(gold) ?? []), isHit]);
  const hitsOf = (some) => some.map(({ isHit }) => isHit);
  const figures = [outcomes.map(({ isFirst }) => isFirst), hitsOf(outcomes), [...byTool.values()].map(mean)];
  console.log(`| ${[label, ...figures.map(percent)].join(' | ')} |`);
}

export async function reportExamples(title, options, { catalogue, files }, seed) {
  for (const { name, queries } of files) {
    const { overrides, heldOut } = split(catalogue, queries, seed);
    const toolCount = new Set(heldOut.map(({ gold }) => gold)).size;
    if (toolCount < overrides.length / 2) {
      console.log(`\n${title}: ${name} has too few queries for each tool to draw ${MOST} examples from.`);
      continue;
    }
    await using manager = await managerOf(catalogue, options);
    console.log(`\n${title}, with examples: ${heldOut.length} held-out queries of ${name}, for ${toolCount} tools\n`);
    console.log('| Examples | Hit at 1 | Hit at 5 | At 5, mean of the tools |\n| --- | --- | --- | --- |');
    printRow('None', await outcomesOf(manager, heldOut, [], 0));
    for (const count of COUNTS)
      printRow(`${count} for each tool`, await outcomesOf(manager, heldOut, overrides, count));
    for (const count of COUNTS) {
      // Each half has its turn, so that every query counts once in each row.
      const outcomes = [];
      for (const parity of [0, 1]) {
        const half = overrides.filter((_, index) => index % 2 === parity);
        outcomes.push(...(await outcomesOf(manager, heldOut, half, count)));
      }
      printRow(
        `${count} for half of the tools: those with`,
        outcomes.filter(({ hasExamples }) => hasExamples),
      );
      printRow(
        `${count} for half of the tools: those without`,
        outcomes.filter(({ hasExamples }) => !hasExamples),
      );
    }
  }
}
