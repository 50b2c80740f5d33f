import { MemoryStore } from 'mcp-patchbay';
import { describe, expect, it, vi } from 'vitest';
import { textOf } from '../support/index.js';
import { testManager } from '../support/manager.js';
import { startPuppet } from '../support/puppet.js';

const CLIENTS = {
  nothing: {},
  elicitation: { onElicitation: () => ({ action: 'cancel' }) },
  'sampling and roots': { onSampling: () => ({}), roots: [] },
  'an extension': { extensions: { 'example.com/one': {} } },
};
const PAIRS = Object.keys(CLIENTS).flatMap((first) =>
  Object.keys(CLIENTS).flatMap((second) => (first === second ? [] : [[first, second]])),
);

async function cachedBy(client) {
  const [a, b] = await Promise.all(
    ['a', 'b'].map((label) => startPuppet({ label, tools: [`t${label}`], prompts: [{ name: `p${label}` }] })),
  );
  const store = new MemoryStore();
  const open = async (options, start) => {
    const manager = testManager({ store, ...options });
    await manager.applyConfig({ a: a.config(), b: b.config() }, { lazy: true, ...start });
    return manager;
  };
  const first = await open(client);
  await first.getAllTools();
  await first.close();
  return { a, b, store, open, starts: () => [a.connections - 1, b.connections - 1] };
}

describe.each(PAIRS)('a cache of a client that declares %s, and a client that declares %s', (first, second) => {
  it("a call starts only its tool's server", async () => {
    const { open, starts } = await cachedBy(CLIENTS[first]);
    const manager = await open(CLIENTS[second]);
    expect(textOf(await manager.executeTool('tb'))).toBe('b:tb');
    expect((await manager.resolveTool('ta')).server).toBe('a');
    expect((await manager.resolvePrompt('pa')).server).toBe('a');
    expect(starts()).toEqual([0, 1]);
  });

  it('a listing asks the servers, unless the start was `fromCache`', async () => {
    const { a, open, starts } = await cachedBy(CLIENTS[first]);
    a.setTools(['ta', 'more']);
    const list = async (start) => Object.keys(await (await open(CLIENTS[second], start)).getAllTools());
    expect([await list({ fromCache: true }), starts()]).toEqual([
      ['ta', 'tb'],
      [0, 0],
    ]);
    expect([await list(), starts()]).toEqual([
      ['ta', 'more', 'tb'],
      [1, 1],
    ]);
    expect([await list(), starts()]).toEqual([
      ['ta', 'more', 'tb'],
      [1, 1],
    ]);
  });
});

it('a tool that the other client was not offered is found by asking the servers', async () => {
  const { b, open } = await cachedBy(CLIENTS.nothing);
  b.setTools(['tb', 'ask']);
  expect(textOf(await (await open(CLIENTS.elicitation)).executeTool('ask'))).toBe('b:ask');
});

it('a tool that only the other client was offered is not called', async () => {
  const { b, open } = await cachedBy(CLIENTS.elicitation);
  b.setTools(['other']);
  await expect((await open(CLIENTS.nothing)).executeTool('tb')).rejects.toMatchObject({ code: 'TOOL_NOT_FOUND' });
  expect(b.paramsOf('tools/call')).toEqual([]);
});

it('a call starts an uncached server that comes before its own, and none that comes after', async () => {
  const { a, store } = await cachedBy(CLIENTS.nothing);
  const [earlier, later] = [await startPuppet(), await startPuppet()];
  const manager = testManager({ store });
  await manager.applyConfig({ earlier: earlier.config(), a: a.config(), later: later.config() }, { lazy: true });
  expect(textOf(await manager.executeTool('ta'))).toBe('a:ta');
  expect([earlier.connections, later.connections]).toEqual([1, 0]);
});

it('a start reads each catalogue once, also with no stored names', async () => {
  const { store, open } = await cachedBy(CLIENTS.nothing);
  for (const key of await store.listKeys('names/')) await store.delete(key);
  const get = vi.spyOn(store, 'get');
  expect(Object.keys(await (await open(CLIENTS.nothing)).getAllTools())).toEqual(['ta', 'tb']);
  expect(get.mock.calls.filter(([key]) => key.startsWith('catalogue/'))).toHaveLength(2);
});

describe('a wait that begins before a `fromCache` start has read the store', () => {
  /** Starts behind the removal of a server, so that the cache is read some turns after the wait has begun. */
  async function startFromCache({ a, b, store }, options) {
    const manager = testManager({ store });
    await manager.applyConfig({ b: b.config() });
    return { manager, starting: manager.applyConfig({ a: a.config() }, { fromCache: true, ...options }) };
  }

  it('for one server ends with its cached tools, before that server has connected', async () => {
    const cached = await cachedBy(CLIENTS.nothing);
    cached.a.setTools(['other']);
    const { manager, starting } = await startFromCache(cached);
    await manager.whenListed({ server: 'a' });
    expect([manager.servers()[0].state, manager.tools().map(({ name }) => name)]).toEqual(['connecting', ['ta']]);
    await starting;
  });

  it.each([{ server: 'a' }, {}])('starts no lazy server that another client has cached: %o', async (scope) => {
    const cached = await cachedBy(CLIENTS.elicitation);
    const { manager, starting } = await startFromCache(cached, { lazy: true });
    await Promise.all([manager.whenListed(scope), starting]);
    expect([manager.tools().map(({ name }) => name), cached.starts()[0]]).toEqual([['ta'], 0]);
  });
});
