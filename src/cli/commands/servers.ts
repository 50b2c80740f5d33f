import type { ClientManagerOptions, IssuerRequest, LoginRequest } from '../../index.js';
import { quoted } from '../../support/text/text.js';
import type { LocalSession } from '../session/local-session.js';
import type { ServerRow } from '../session/operations.js';
import { visible } from '../sources/trust-gate.js';
import { confirm, converse } from '../terminal/dialogue.js';
import { type CommonOptions, UsageError } from '../terminal/invocation.js';
import { printTable, serverColumns } from '../terminal/table.js';
import { terminal } from '../terminal/terminal.js';
import { openSession, withServers } from './open-session.js';

export async function listServers(options: CommonOptions): Promise<void> {
  const session = await openSession(options, 'refreshed');
  const { servers, problems } = session.sources;
  const enabled = new Map((await session.run('describeServers')).map((row) => [row.name, row]));
  const rows = Object.keys(servers).map((name): ServerRow => enabled.get(name) ?? { name, state: 'disabled' });
  for (const { server: name, message: error } of problems) {
    if (name === undefined || rows.some((row) => row.name === name)) continue;
    rows.push({ name, state: 'failed', code: 'INVALID_CONFIG', error });
  }

  if (options.json) return terminal.json(rows);
  const columns = serverColumns<ServerRow>(
    { title: 'era', cell: ({ era, protocolVersion }) => era && `${era} ${protocolVersion}` },
    { title: 'tools', cell: ({ tools }) => tools },
  );
  await printTable(rows, columns, 'No server is configured.');
}

export async function login(
  options: CommonOptions & { readonly browser: boolean },
  given: string | undefined,
): Promise<void> {
  const openUrl = ({ url, userCode }: LoginRequest): void =>
    terminal.note(`Open this address to log in${userCode ? `, with the code ${userCode}` : ''}:\n${String(url)}`);
  const oauth = { interactive: false, confirmIssuer, ...(!options.browser && { openUrl }) };
  const session = await openLoginSession(given, options, { oauth });
  const server = soleServer(session);
  await session.manager.login(server);
  const tools = await session.run('countTools', { server });
  if (options.json) terminal.json({ success: true, server, tools });
  else terminal.note(`Logged in to ${quoted(server)}, which has ${tools} ${tools === 1 ? 'tool' : 'tools'}.`);
}

async function confirmIssuer({ server, issuer, signal }: IssuerRequest): Promise<boolean> {
  if (!terminal.canAsk) return false;
  terminal.say(`${quoted(server)} names this authorization server, which would get your client's credentials:`);
  terminal.say(`  ${visible(issuer)}`);
  return (await converse(signal, (prompt) => confirm(prompt, 'Is your client registered there?'))) === true;
}

export async function logout(options: CommonOptions, given: string | undefined): Promise<void> {
  const session = await openLoginSession(given, options);
  const server = soleServer(session);
  await session.manager.logout(server);
  if (options.json) terminal.json({ success: true, server });
  else terminal.note(`Logged out of ${quoted(server)}.`);
}

/** Always local, since a login needs this process's terminal and browser. The daemon sees it in the state folder. */
async function openLoginSession(
  server: string | undefined,
  options: CommonOptions,
  more?: ClientManagerOptions,
): Promise<LocalSession> {
  if (server !== undefined && options.server?.some((name) => name !== server)) {
    throw new UsageError('Name one server, with --server or without.');
  }
  const { LocalSession } = await import('../session/local-session.js');
  const chosen = server === undefined ? options : { ...options, server: [server] };
  return withServers(await new LocalSession(chosen, more).load());
}

function soleServer({ statuses }: LocalSession): string {
  const [first, second] = statuses;
  if (first && !second) return first.name;
  throw new UsageError(`Name one of the servers: ${statuses.map(({ name }) => quoted(name)).join(', ')}.`);
}
