import fc from 'fast-check';
import { EmbeddingSearch, KeywordSearch, MemoryStore } from 'mcp-patchbay';
import { describe, expect, test } from 'vitest';
import { described, localServer, managerOf, namesOf } from './support.js';

const shop = () =>
  localServer(
    'shop',
    described({
      op17: 'Reverse a charge.',
      balance: 'Show the money in an account.',
      list_orders: 'List orders.',
      list_order_notes: 'List the notes of orders.',
    }),
  );
const changing = (manager, tool, override) => manager.toolset({ overrides: [{ server: 'shop', tool, ...override }] });
const found = async (provider, query) => namesOf(await provider.searchTools(query));
const others = (length) => Array.from({ length }, (_, n) => `unrelated request about topic ${n} with several words`);

describe.each([
  ['KeywordSearch', undefined],
  ['EmbeddingSearch', new EmbeddingSearch({ model: 'm', embed: (texts) => texts.map(() => [0]) })],
])('%s, by words,', (_, search) => {
  test('finds a tool by its examples, in that toolset alone', async () => {
    const manager = await managerOf([shop()], { search });
    const toolset = changing(manager, 'op17', { examples: ['refund a customer', 'the parcel never came'] });
    expect(await found(toolset, 'refunding lost parcels')).toEqual(['op17']);
    expect(await found(manager, 'refunding lost parcels')).toEqual([]);
    expect(await found(changing(manager, 'op17', { examples: ['cancel'] }), 'refunding lost parcels')).toEqual([]);
  });

  test("puts a tool first for one of its many examples, whose words another's description has", async () => {
    const manager = await managerOf([shop()], { search });
    const toolset = changing(manager, 'op17', { examples: [...others(40), 'put the money back in my account'] });
    expect(await found(toolset, 'Put money back in the account!')).toEqual(['op17', 'balance']);
    expect(await found(toolset, 'my money')).toEqual(['balance', 'op17']);
  });

  test('does not lower a tool for having examples about something else', async () => {
    const manager = await managerOf([shop()], { search });
    const scoresIn = async (provider) => (await provider.searchTools('list my orders')).map(({ score }) => score);
    const scores = await scoresIn(manager);
    expect(scores).toHaveLength(2);
    expect(await scoresIn(changing(manager, 'list_orders', { examples: others(20) }))).toEqual(scores);
  });

  test('finds a renamed tool by its new name and the words of it, and not by the old one', async () => {
    const toolset = changing(await managerOf([shop()], { search }), 'op17', { name: 'refund_payment' });
    for (const query of ['refund_payment', 'refundPayment', 'shop__refund_payment', 'use shop.refund_payment here']) {
      expect((await toolset.searchTools(query))[0]).toMatchObject({ tool: { name: 'refund_payment' }, score: 1 });
    }
    expect(await found(toolset, 'payments')).toEqual(['refund_payment']);
    expect(await found(toolset, 'op17')).toEqual([]);
  });

  test('indexes the start of the first 50 examples', async () => {
    const examples = [`kiwi ${'filler '.repeat(100)} mango`, ...others(48), 'papaya', 'guava'];
    const toolset = changing(await managerOf([shop()], { search }), 'op17', { examples });
    const results = await Promise.all(['kiwi', 'mango', 'papaya', 'guava'].map((query) => found(toolset, query)));
    expect(results).toEqual([['op17'], [], ['op17'], []]);
  });

  test.each([[['kiwi']], ['kiwi'], [null], [{ length: 1, 0: 'kiwi' }], [[7, null, ['kiwi'], ' ']]])(
    "ignores %j as a server's own exampleQueries",
    async (exampleQueries) => {
      const manager = await managerOf([localServer('s', [{ name: 'peel_fruit', exampleQueries }])], { search });
      expect([await found(manager, 'fruit'), await found(manager, 'kiwi')]).toEqual([['peel_fruit'], []]);
    },
  );
});

test('after any changes to examples, a keyword index answers as one built afresh', () => {
  const word = fc.constantFrom('read', 'fetch', 'file', 'filesystem', '/a/b.txt', '绿茶', 'mail', 'the');
  const text = fc.array(word, { maxLength: 4 }).map((words) => words.join(' '));
  const edit = fc.tuple(fc.constantFrom('read_file', 'mail', 'x'), fc.option(fc.array(text, { maxLength: 3 })));
  const property = fc.property(fc.array(edit, { maxLength: 12 }), text, (edits, query) => {
    const [edited, fresh] = [0, 1].map(() => new KeywordSearch().createIndex());
    const update = (index, lists) => index.update({ server: 's', added: [], removed: [], updated: [], ...lists });
    const scoresIn = (index) =>
      Object.fromEntries(index.search(query, { limit: 9 }).map(({ tool, score }) => [tool.name, score.toFixed(9)]));
    const tools = new Map();
    for (const [name, exampleQueries] of edits) {
      const tool = {
        name,
        originalName: name,
        server: 's',
        inputSchema: {},
        exampleQueries: exampleQueries ?? undefined,
      };
      update(edited, { [exampleQueries ? 'updated' : 'removed']: [tool] });
      tools.set(name, tool);
      // A search makes the index apply the change.
      scoresIn(edited);
    }
    update(fresh, { added: [...tools.values()].filter(({ exampleQueries }) => exampleQueries) });
    expect(scoresIn(edited)).toEqual(scoresIn(fresh));
  });
  fc.assert(property, { seed: 5, numRuns: 100 });
});

describe("a toolset's index", () => {
  /** Records the names that each index is given. */
  function recordingSearch() {
    const indexes = [];
    const createIndex = () => {
      const [index, added] = [new KeywordSearch().createIndex(), []];
      indexes.push(added);
      return {
        search: (query, options) => index.search(query, options),
        update(change) {
          added.push(...change.added.map(({ name }) => name));
          index.update(change);
        },
      };
    };
    return { indexes, search: { createIndex } };
  }

  test('is told only of what has changed, and then answers as a new one', async () => {
    const [{ indexes, search }, server] = [recordingSearch(), shop()];
    const manager = await managerOf([server], { search });
    const searchIn = (from) => from.toolset({ exclude: [{ tool: 'list_*' }] }).searchTools('money charge refund');
    await searchIn(manager);
    server.tools = described({ balance: 'Show money.', refund: 'Refund.', op17: 'Reverse a charge.', list_all: '' });
    await manager.updateTools('shop');
    await searchIn(manager);
    server.tools.shift();
    await manager.updateTools('shop');
    expect(await searchIn(manager)).toEqual(await searchIn(await managerOf([server])));
    expect(indexes).toEqual([['op17', 'balance', 'balance', 'refund']]);
  });

  test("is the manager's if the toolset changes no tool", async () => {
    const { indexes, search } = recordingSearch();
    const manager = await managerOf([shop()], { search });
    expect(await found(manager.toolset({ context: 'ann' }), 'money')).toEqual(await found(manager, 'money'));
    expect(indexes).toHaveLength(1);
  });
});

describe("a toolset's vectors", () => {
  const TOPICS = [/reimburse|refund/, /wealth|money/];
  const QUERIES = ['reimburse', 'wealth'];

  /** `embedded` has every text but the queries. */
  async function setUp({ background = false, ...options } = {}) {
    const embedded = [];
    const embed = async (texts) => {
      embedded.push(...texts.filter((text) => !QUERIES.includes(text)));
      return texts.map((text) => TOPICS.map((topic) => Number(topic.test(text))));
    };
    const server = shop();
    const search = new EmbeddingSearch({ model: 'm', embed, background, batchSize: 1000 });
    return { manager: await managerOf([server], { search, ...options }), server, search, embedded };
  }
  const fail = () => Promise.reject(new Error('disk full'));

  test.each([
    ['no store', {}],
    ['no store, in the background', { background: true }],
    ['a store that fails', { store: { get: fail, set: fail, delete: fail, withLock: fail } }],
  ])('find by the meaning of examples and names, and each text is embedded once, with %s', async (_, options) => {
    const { manager, embedded } = await setUp(options);
    const overrides = [{ examples: ['refund it', 'undo'] }, { examples: ['refund it'] }, { name: 'refund' }];
    const searchAll = () =>
      Promise.all(
        [manager, ...overrides.map((one) => changing(manager, 'op17', one))].map((set) => found(set, 'reimburse')),
      );
    await expect.poll(searchAll).toEqual([[], ['op17'], ['op17'], ['refund']]);
    expect(embedded).toHaveLength(7);
    expect(new Set(embedded).size).toBe(7);
  });

  test('serve the first search in the background, if other indexes have embedded its texts', async () => {
    const { manager } = await setUp({ background: true });
    await expect
      .poll(() => found(changing(manager, 'op17', { examples: ['refund it'] }), 'reimburse'))
      .toEqual(['op17']);
    expect(await found(changing(manager, 'balance', { examples: ['refund it'] }), 'reimburse')).toEqual(['balance']);
  });

  test("are stored beside the manager's, whichever searches first after a restart", async () => {
    const store = new MemoryStore();
    const narrow = (example) => (manager) =>
      changing(manager, 'op17', { examples: [example] }).toolset({ include: [{ tool: 'op17' }] });
    const whole = (manager) => manager;
    const counts = [];
    for (const providerOf of [narrow('one'), whole, narrow('two'), whole, narrow('one'), narrow('two')]) {
      const { manager, embedded } = await setUp({ store });
      await found(providerOf(manager), 'wealth');
      counts.push(embedded.length);
    }
    expect(counts).toEqual([2, 3, 1, 0, 0, 0]);
  });

  test('do not pile up in the store, and the ones in use stay', async () => {
    const store = new MemoryStore();
    const { manager, server, embedded } = await setUp({ store });
    for (const round of [1, 2, 3, 4]) {
      const passing = Array.from({ length: 900 }, (_, n) => ({ name: `tool_${round}_${n}` }));
      server.tools = [...shop().tools, ...passing];
      await manager.updateTools('shop');
      await found(changing(manager, 'op17', { examples: ['refund it'] }), 'wealth');
    }
    const records = await Promise.all((await store.listKeys('vectors/')).map((key) => store.get(key)));
    expect(records.flatMap((record) => Object.keys(JSON.parse(record).value))).toHaveLength(905 + 2000);
    expect(embedded).toHaveLength(5 + 4 * 900);
  });

  test('are not shared between the managers of one plugin', async () => {
    const { manager, search, embedded } = await setUp();
    await found(manager, 'wealth');
    await manager.close();
    expect(await found(await managerOf([shop()], { search }), 'wealth')).toEqual(['balance']);
    expect(embedded).toHaveLength(8);
  });
});
