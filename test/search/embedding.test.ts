import { createHash } from 'node:crypto';
import { EmbeddingSearch, MemoryStore } from 'mcp-patchbay';
import { describe, expect, test } from 'vitest';
import { recordingLogger, tempDir } from '../support/index.js';
import { described, localServer, managerOf, namesOf } from './support.js';

const TOPICS = [/umbrella|forecast/, /hungry|pizza/, /invoice/];
const vectorsOf = (texts) => texts.map((text) => TOPICS.map((topic) => (topic.test(text) ? 3 : 0)));
const town = () =>
  localServer('town', described({ sky: 'The forecast.', oven: 'Order a pizza.', hungry: 'An invoice.' }));

async function setUp({ search = {}, ...options } = {}) {
  const batches = [];
  const embed = async (texts) => {
    batches.push(texts);
    return vectorsOf(texts);
  };
  const server = town();
  const { logger, warnings } = recordingLogger();
  const plugin = new EmbeddingSearch({ embed, model: 'topics', ...search });
  const manager = await managerOf([server], { search: plugin, logger, ...options });
  const embeddedTools = () => batches.flat().filter((text) => text.startsWith('town '));
  return { manager, server, batches, embeddedTools, warnings };
}

describe('embedding search', () => {
  test('finds by meaning, adds the keyword score, and keeps a named tool first', async () => {
    const { manager } = await setUp({ search: { weight: 0.6 } });
    expect(await manager.searchTools('umbrella')).toMatchObject([{ tool: { name: 'sky' }, score: 0.6 }]);
    expect((await manager.searchTools('forecast'))[0].score).toBeGreaterThan(0.7);
    expect(await manager.searchTools('hungry')).toMatchObject([{ tool: { name: 'hungry' }, score: 1 }, { score: 0.6 }]);
  });

  test('embeds each tool once, in batches, however many searches run at once', async () => {
    const { manager, batches, embeddedTools } = await setUp({ search: { batchSize: 2 } });
    await Promise.all(['umbrella', 'pizza', 'invoice'].map((query) => manager.searchTools(query)));
    expect(embeddedTools()).toHaveLength(3);
    expect(Math.max(...batches.map(({ length }) => length))).toBe(2);
  });

  test('embeds only what changed, and forgets what went', async () => {
    const { manager, server, embeddedTools } = await setUp();
    await manager.searchTools('umbrella');
    server.tools = described({ oven: 'Order a pizza.', hungry: 'The forecast.' });
    await manager.updateTools('town');
    expect(namesOf(await manager.searchTools('umbrella'))).toEqual(['hungry']);
    expect(embeddedTools().slice(3)).toEqual(['town hungry: The forecast.']);
  });

  test('a second start reads the vectors from the store, unless the model differs', async () => {
    const stateDir = tempDir();
    const counts = [];
    for (const model of ['first', 'first', 'second']) {
      const { manager, embeddedTools } = await setUp({ stateDir, search: { model } });
      expect(namesOf(await manager.searchTools('umbrella'))).toEqual(['sky']);
      counts.push(embeddedTools().length);
    }
    expect(counts).toEqual([3, 0, 3]);
  });

  // The key and record of version 1, spelled out. Never change them: every release must open them.
  test('uses stored vectors of version 1', async () => {
    const hashOf = (json) => createHash('sha256').update(json).digest('hex');
    const store = new MemoryStore();
    const value = { [hashOf('"town oven: Order a pizza."')]: 'AACAPwAAAAAAAAAA' };
    await store.set(`vectors/${hashOf('{"model":"topics","server":"town"}')}`, JSON.stringify({ version: 1, value }));
    const { manager, embeddedTools } = await setUp({ store });
    expect(namesOf(await manager.searchTools('umbrella'))).toEqual(['oven', 'sky']);
    expect(embeddedTools()).toHaveLength(2);
  });

  test('replaces cached vectors of another length', async () => {
    const store = new MemoryStore();
    await (await setUp({ store })).manager.searchTools('umbrella');
    const embed = (texts) => vectorsOf(texts).map((vector) => [0, ...vector]);
    const { manager } = await setUp({ store, search: { embed } });
    expect(namesOf(await manager.searchTools('umbrella'))).toEqual(['sky']);
  });

  test('works on when the store fails', async () => {
    const fail = () => Promise.reject(new Error('disk full'));
    const { manager, warnings } = await setUp({ store: { get: fail, set: fail, delete: fail, withLock: fail } });
    expect(namesOf(await manager.searchTools('umbrella'))).toEqual(['sky']);
    expect(warnings().join()).toContain('cached vectors: disk full');
  });

  test.each([
    ['rejects', () => Promise.reject(new Error('over quota')), /over quota/],
    ['hangs', () => new Promise(() => {}), /timeout/],
    ['gives too few vectors', () => [], /one vector for each text/],
    ['gives NaN', (texts) => texts.map(() => [Number.NaN]), /finite numbers/],
  ])('falls back on keywords while embed %s, and recovers', async (_, broken, warning) => {
    let embed = broken;
    const { manager, warnings } = await setUp({ search: { embed: (texts) => embed(texts), timeout: 50 } });
    expect(namesOf(await manager.searchTools('pizza umbrella'))).toEqual(['oven']);
    expect(warnings().join()).toMatch(warning);
    embed = vectorsOf;
    expect(namesOf(await manager.searchTools('pizza umbrella'))).toEqual(['oven', 'sky', 'hungry']);
  });

  test.each([{ embed: undefined }, { model: '' }, { weight: 2 }, { batchSize: 0 }, { timeout: -1 }])(
    'refuses the option %o by name',
    (bad) => {
      expect(() => new EmbeddingSearch({ embed: vectorsOf, model: 'm', ...bad })).toThrow(`"${Object.keys(bad)[0]}"`);
    },
  );
});
