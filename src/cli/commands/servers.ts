import { FIRST_STATELESS_VERSION } from '../../contracts/protocol.js';
import type { LoginRequest, PatchbayError, ServerStatus } from '../../index.js';
import { quoted } from '../../support/text.js';
import { type CommonOptions, type Invocation, UsageError } from '../invocation.js';
import { Session } from '../session.js';
import { printTable } from '../table.js';
import type { Style } from '../terminal.js';

interface ServerRow {
  readonly name: string;
  readonly state: string;
  readonly era?: 'handshake' | 'stateless';
  readonly protocolVersion?: string;
  readonly tools?: number;
  readonly code?: PatchbayError['code'];
  readonly error?: string;
}

const STATE_STYLES: Record<string, Style> = { ready: 'green', failed: 'red', disabled: 'dim' };

export async function listServers(invocation: Invocation, options: CommonOptions): Promise<void> {
  const session = await new Session(invocation, options).load(true);
  const { servers, problems } = session.sources;
  const statuses = new Map(session.statuses.map((status) => [status.name, status]));
  const rows = await Promise.all(
    Object.keys(servers).map(async (name): Promise<ServerRow> => {
      const status = statuses.get(name);
      return status ? rowOf(session, status) : { name, state: 'disabled' };
    }),
  );
  for (const { server: name, message: error } of problems) {
    if (name === undefined || rows.some((row) => row.name === name)) continue;
    rows.push({ name, state: 'failed', code: 'INVALID_CONFIG', error });
  }

  if (options.json) return invocation.terminal.json(rows);
  if (rows.length === 0) invocation.terminal.note('No server is configured.');
  await printTable<ServerRow>(
    invocation.terminal,
    rows,
    [
      { title: 'server', cell: ({ name }) => name, style: 'bold' },
      { title: 'state', cell: ({ state }) => state, style: ({ state }) => STATE_STYLES[state] },
      { title: 'era', cell: ({ era, protocolVersion }) => era && `${era} ${protocolVersion}` },
      { title: 'tools', cell: ({ tools }) => tools },
      { title: 'cause', cell: ({ name, error }) => error?.replace(`Server ${quoted(name)}: `, '') },
    ],
    'whole',
  );
}

async function rowOf({ manager }: Session, { name, state, error }: ServerStatus): Promise<ServerRow> {
  const client = manager.getClient(name);
  const { protocolVersion } = client;
  if (state === 'failed' || !protocolVersion) return { name, state, code: error?.code, error: error?.message };
  const era = protocolVersion < FIRST_STATELESS_VERSION ? 'handshake' : 'stateless';
  return client.listTools().then(
    (tools) => ({ name, state, era, protocolVersion, tools: tools.length }),
    ({ code, message }: PatchbayError) => ({ name, state, era, protocolVersion, code, error: message }),
  );
}

export async function login(
  invocation: Invocation,
  options: CommonOptions & { readonly browser: boolean },
  given: string | undefined,
): Promise<void> {
  const { terminal } = invocation;
  const openUrl = ({ url }: LoginRequest): void => terminal.note(`Open this address to log in:\n${String(url)}`);
  const oauth = { interactive: false, ...(!options.browser && { openUrl }) };
  const session = await new Session(invocation, only(given, options), { oauth }).register(false);
  const server = soleServer(session);
  await session.manager.login(server);
  const tools = (await session.manager.getClient(server).listTools()).length;
  if (options.json) terminal.json({ success: true, server, tools });
  else terminal.note(`Logged in to ${quoted(server)}, which has ${tools} ${tools === 1 ? 'tool' : 'tools'}.`);
}

export async function logout(invocation: Invocation, options: CommonOptions, given: string | undefined): Promise<void> {
  const session = await new Session(invocation, only(given, options)).register(false);
  const server = soleServer(session);
  await session.manager.logout(server);
  if (options.json) invocation.terminal.json({ success: true, server });
  else invocation.terminal.note(`Logged out of ${quoted(server)}.`);
}

const only = (server: string | undefined, options: CommonOptions): CommonOptions =>
  server === undefined ? options : { ...options, server: [server] };

function soleServer({ statuses }: Session): string {
  const [first, second] = statuses;
  if (first && !second) return first.name;
  throw new UsageError(`Name one of the servers: ${statuses.map(({ name }) => quoted(name)).join(', ')}.`);
}
