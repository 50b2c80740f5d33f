import { CodeMode } from 'mcp-patchbay/code-mode';
import { describe, expect, test } from 'vitest';
import { ERAS } from '../eras/support.js';
import { textOf } from '../support/index.js';
import { testManager } from '../support/manager.js';
import { startPuppet } from '../support/puppet.js';
import { connectHost } from './support.js';
import { serve } from './toolset-support.js';

const CENTS = 'Amounts are in CENTS.';
const MODES = [
  {
    mode: 'search',
    options: { search: true },
    lookUps: [
      ['list_mcp_servers', {}],
      ['search_mcp_tools', { query: 'charge' }],
    ],
    readOnly: {
      handshake: ['list_mcp_servers', 'get_active_mcp_server', 'search_mcp_tools'],
      stateless: ['list_mcp_servers', 'search_mcp_tools'],
    },
  },
  {
    mode: 'code',
    options: { tools: (provider) => new CodeMode(provider) },
    lookUps: [
      ['find_tools', {}],
      ['find_tools', { query: 'charge' }],
      ['find_tools', { server: 'pay' }],
    ],
    readOnly: { handshake: ['find_tools'], stateless: ['find_tools'] },
  },
] as const;

async function serverSaying(instructions: string, tool = 'charge') {
  const initialize = ({ protocolVersion }) => ({
    protocolVersion,
    capabilities: { tools: {} },
    serverInfo: { name: 's', version: '1' },
    instructions,
  });
  return (await startPuppet({ tools: [tool], answers: { initialize } })).config();
}

describe.each(MODES.flatMap((mode) => ERAS.map((era) => ({ ...mode, era }))))(
  '$mode mode, for a $era client',
  ({ options, lookUps, readOnly, era }) => {
    async function connect(servers, toolset?) {
      const manager = testManager();
      await manager.initializeFromConfig(servers);
      const host = await connectHost(era, await serve(toolset ? manager.toolset(toolset) : manager, options));
      const reports = () => Promise.all(lookUps.map(async ([name, args]) => textOf(await host.call(name, args))));
      return { ...host, manager, reports, texts: async () => [host.client.getInstructions(), ...(await reports())] };
    }

    test('marks the look-up tools as read-only, and no other', async () => {
      const { tools } = await (await connect({})).client.listTools();
      expect(tools.filter(({ annotations }) => annotations?.readOnlyHint).map(({ name }) => name)).toEqual(
        readOnly[era],
      );
    });

    test('passes on the instructions of the servers that the toolset shows', async () => {
      const servers = { pay: await serverSaying(CENTS), vault: await serverSaying('Hidden words.') };
      for (const text of await (await connect(servers, { include: [{ server: 'pay' }] })).texts()) {
        expect(text).toContain(CENTS);
        expect(text).not.toContain('Hidden');
      }
    });

    test('gives those of a later server with its tools', async () => {
      const { manager, reports } = await connect({});
      await manager.connectServer('pay', await serverSaying(CENTS));
      for (const text of await reports()) expect(text).toContain(CENTS);
    });

    test('cuts long instructions, and keeps short ones whole', async () => {
      const wordy = await serverSaying('word '.repeat(100_000));
      const servers = { a: wordy, b: wordy, c: wordy, d: wordy, pay: await serverSaying(CENTS) };
      for (const text of await (await connect(servers)).texts()) {
        expect(text).toContain(CENTS);
        expect(text.length).toBeLessThan(14_000);
      }
    });
  },
);
