import { setTimeout as sleep } from 'node:timers/promises';
import fc from 'fast-check';
import { createClientManager } from 'mcp-patchbay';
import { expect, it } from 'vitest';
import { recordingLogger, textOf } from '../support/index.js';
import { Puppet, tool } from '../support/puppet.js';

const SERVERS = ['a', 'b', 'a__b', '服务', 's'.repeat(70)];
const TOOLS = [
  'echo',
  'sum',
  'b__echo',
  'a.b',
  'a_b',
  'a b',
  '天气',
  '1st',
  'constructor',
  't'.repeat(64),
  't'.repeat(65),
];

const server = fc.constantFrom(...SERVERS);
const tools = fc
  .uniqueArray(fc.record({ name: fc.constantFrom(...TOOLS), description: fc.constantFrom('old', 'new') }), {
    selector: ({ name }) => name,
  })
  .map((list) => list.map(({ name, description }) => tool(name, { description })));
const step = fc.oneof(
  { weight: 3, arbitrary: fc.record({ kind: fc.constant('register'), server, tools, delayMs: fc.nat(8) }) },
  fc.record({ kind: fc.constantFrom('relist', 'announce'), server, tools }),
  fc.record({ kind: fc.constantFrom('remove', 'drop'), server }),
);
/** The steps of one round all start at once. */
const rounds = fc.array(fc.uniqueArray(step, { selector: (one) => one.server, minLength: 1 }), {
  minLength: 2,
  maxLength: 6,
});

/** Rebuilds the registry from its events, and notes each event that breaks a rule. */
function replay(manager) {
  const registry = new Map();
  const published = new Map();
  const faults = [];
  manager.servers$.subscribe((statuses) => {
    for (const [name, owner] of published) {
      if (!statuses.some((status) => status.name === owner.server)) published.delete(name);
    }
  });
  manager.toolChanges$.subscribe(({ added, removed, updated }) => {
    if (added.length + removed.length + updated.length === 0) faults.push('an empty change');
    for (const { name } of removed) if (!registry.delete(name)) faults.push(`${name} was removed twice`);
    for (const { name } of updated) if (!registry.has(name)) faults.push(`${name} was updated before it was added`);
    for (const { name, server, originalName } of added) {
      if (registry.has(name)) faults.push(`${name} was added twice`);
      for (const [known, owner] of published) {
        const isSameTool = owner.server === server && owner.originalName === originalName;
        if (isSameTool !== (known === name)) faults.push(`${known} of ${owner.server} became ${name} of ${server}`);
      }
      published.set(name, { server, originalName });
    }
    for (const entry of [...added, ...updated]) registry.set(entry.name, entry);
  });
  return { registry, faults };
}

async function play(manager, puppets, registered, { kind, server, tools, delayMs }) {
  const puppet = puppets.get(server);
  if (kind === 'register' && !registered.has(server)) {
    registered.add(server);
    puppet.setTools(tools);
    void sleep(delayMs).then(puppet.hold());
    await manager.connectServer(server, puppet.config());
  } else if (kind === 'remove') {
    registered.delete(server);
    await manager.removeClient(server);
  } else if (registered.has(server)) {
    if (kind === 'drop') puppet.drop();
    else if (kind === 'announce') puppet.announceTools(tools);
    else puppet.setTools(tools);
    if (kind !== 'announce') await manager.updateTools(server);
  }
}

it('holds the naming rules through random registers, removals and re-lists', async () => {
  const property = fc.asyncProperty(rounds, async (allRounds) => {
    const puppets = new Map(await Promise.all(SERVERS.map(async (label) => [label, await Puppet.start({ label })])));
    const manager = createClientManager({ confirmation: 'allow', logger: recordingLogger().logger });
    const { registry, faults } = replay(manager);
    const registered = new Set();
    const listing = (entries) =>
      entries.map((entry) => `${entry.server}:${entry.originalName}:${entry.description}`).sort();
    try {
      for (const round of allRounds) {
        const isFirst = registered.size === 0;
        await Promise.all(round.map((one) => play(manager, puppets, registered, one)));
        const offered = [...registered].flatMap((server) =>
          puppets.get(server).tools.map(({ name, description }) => ({ server, originalName: name, description })),
        );
        await expect
          .poll(async () => listing(Object.values(await manager.getAllTools())), { interval: 2 })
          .toEqual(listing(offered));

        const all = await manager.getAllTools();
        expect(Object.fromEntries(registry)).toEqual(all);
        expect(faults).toEqual([]);
        for (const { name, server, originalName } of Object.values(all)) {
          expect(name).toMatch(/^[a-zA-Z][a-zA-Z0-9_-]{0,63}$/);
          expect(textOf(await manager.executeTool(name))).toBe(`${server}:${originalName}`);
        }
        // `offered` is in the order of registration.
        const firstEcho = offered.find(({ originalName }) => originalName === 'echo')?.server;
        expect(!isFirst || all.echo?.server === firstEcho).toBe(true);
      }
    } finally {
      await manager.close();
      for (const puppet of puppets.values()) puppet.stop();
    }
  });
  await fc.assert(property, { seed: 20_251_125, numRuns: 40 });
});
