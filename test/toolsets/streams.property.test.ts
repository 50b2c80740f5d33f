import { expect, it } from 'vitest';
import { collect } from '../support/manager.js';
import { forWorlds } from './property/check.js';
import { useLedger } from './property/world.js';

const ledger = useLedger();
const byName = (tools) => Object.fromEntries(tools.map((tool) => [tool.name, tool]));

it("a drawn toolset's streams tell every change to its tools and servers", () =>
  forWorlds(
    ledger,
    'streams',
    async (world, { before, after }) => {
      const { toolset } = world;
      const replayed = byName(toolset.tools());
      const faults = [];
      toolset.toolChanges$.subscribe(({ server, added, removed, updated }) => {
        const all = [...added, ...removed, ...updated];
        if (all.length === 0) faults.push(`an empty change of ${server}`);
        if (all.some((tool) => tool.server !== server)) faults.push(`another server's tool in a change of ${server}`);
        for (const { name } of [...removed, ...updated]) if (!replayed[name]) faults.push(`${name} was not listed`);
        for (const { name } of removed) delete replayed[name];
        for (const { name } of added) if (replayed[name]) faults.push(`${name} was listed already`);
        Object.assign(replayed, byName([...added, ...updated]));
      });
      const [lists, statuses] = [collect(toolset.tools$), collect(toolset.servers$)];

      for (const edits of [before, after, [], after]) {
        await world.change(edits.filter(({ server }) => server !== 'ledger'));
        const { shown, servers } = await world.expected();
        const tools = byName(toolset.tools());
        const names = shown.filter(({ isForModels }) => isForModels).map(({ name }) => name);
        expect(Object.keys(tools).sort()).toEqual(names.sort());
        expect([replayed, byName(lists.at(-1)), faults]).toEqual([tools, tools, []]);
        expect(statuses.at(-1).map(({ name }) => name)).toEqual(servers);
      }
    },
    10,
  ));
