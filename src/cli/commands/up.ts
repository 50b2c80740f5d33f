import { fork } from 'node:child_process';
import { PatchbayError } from '../../contracts/errors.js';
import { suggestionFor } from '../../support/text/suggest.js';
import { quoted } from '../../support/text/text.js';
import { makeSocketFolder, removeSocket, socketFolder, socketPath, socketsIn } from '../daemon/address.js';
import { greet, greetSameBuild, SilentDaemonError, stop } from '../daemon/contact.js';
import type { DaemonOptions, StartReport } from '../daemon/daemon.js';
import { type DaemonStatus, deserializeError, thisBuild } from '../daemon/protocol.js';
import { namesSources } from '../sources/source-files.js';
import { Sources } from '../sources/sources.js';
import { type CommonOptions, invocation, UsageError } from '../terminal/invocation.js';
import { printTable, serverColumns } from '../terminal/table.js';
import { terminal } from '../terminal/terminal.js';

interface FoundDaemon {
  readonly path: string;
  /** Absent if it does not answer. */
  readonly status?: DaemonStatus;
}

const DEFAULT_IDLE_MS = 3_600_000;

const startFailure = (what: string): Error => new PatchbayError('CONNECT_FAILED', `"patchbay up" ${what}.`);

export async function up(options: CommonOptions & { readonly idle?: number }): Promise<void> {
  const sources = new Sources(options);
  await sources.read();
  if (Object.keys(sources.servers).length === 0) terminal.note('No server is configured.');
  makeSocketFolder(socketFolder(options));
  const path = socketPath(options, sources);
  const running = async () => (await greetSameBuild(path, { request: 'status' }))?.status;

  const daemon = { sources: options, path, idleMs: options.idle ?? DEFAULT_IDLE_MS };
  const isNew = !(await running()) && (await terminal.during(() => 'Starting', startDaemon(daemon)));
  const status = await running();
  if (!status) throw startFailure('ended as soon as it had started');
  if (options.idle !== undefined && options.idle / 1000 !== status.idleSeconds) {
    throw new UsageError(
      `It is already up, with --idle ${status.idleSeconds}. To change that, run "patchbay down" first.`,
    );
  }
  if (options.json) return terminal.json({ success: true, started: isNew, ...shown(status) });
  terminal.note(
    `${isNew ? 'Up' : 'Already up'}, as process ${status.pid}. Each server starts on first use. ` +
      `"patchbay down" ends them, and so do ${status.idleSeconds} seconds with no command.`,
  );
}

/** Resolves to `true` once the daemon listens, or to `false` if another `up` started one first. */
function startDaemon(options: DaemonOptions): Promise<boolean> {
  // If the daemon inherited stdout, whoever reads this command's output would never see it end.
  const child = fork(process.argv[1] ?? '', ['__daemon'], {
    detached: true,
    stdio: ['ignore', 'ignore', 'ignore', 'ipc'],
  });
  return new Promise((resolve, reject) => {
    child.on('error', reject).on('close', (code, signal) => {
      // A daemon that lost the race exits with 0. Waiting for that leaves no extra process when `up` returns.
      if (code === 0) resolve(false);
      else reject(startFailure(`could not start: it ended with ${signal ?? code}`));
    });
    child.on('message', (report: StartReport) => {
      if ('error' in report) reject(deserializeError(report.error));
      else if (report.isStarted) resolve(true);
    });
    // After a send that is not done at once, as on Windows, Node would let this process exit before 'close'.
    child.channel?.ref();
    child.send(options);
  });
}

export async function status(options: CommonOptions): Promise<void> {
  const chosen = await chooseDaemons(options);
  const statuses = withChosenServers(chosen, options.server).flatMap((found) => found.status ?? []);
  if (chosen.some((found) => !found.status)) terminal.warn(new SilentDaemonError().message);
  if (options.json) return terminal.json(statuses.map(shown));
  for (const { pid, version, folder, files, servers } of statuses) {
    const sources = files.length > 0 ? ` for ${files.join(', ')}` : '';
    terminal.note(`Up as process ${pid} (version ${version}) in ${folder}${sources}`);
    await printTable(servers, serverColumns());
  }
}

export async function down(options: CommonOptions): Promise<void> {
  const chosen = await chooseDaemons(options);
  if (options.server) return endServers(chosen, options);
  const endDaemon = async ({ path, status }: FoundDaemon): Promise<number[]> => {
    if (status) return (await stop(path)) ? [status.pid] : [];
    removeSocket(path);
    terminal.warn('A "patchbay up" does not answer. Its socket is removed, so it will end as soon as it runs again.');
    invocation.fail();
    return [];
  };
  const stopped = (await terminal.during(() => 'Stopping', Promise.all(chosen.map(endDaemon)))).flat();
  if (options.json) return terminal.json({ success: chosen.every((found) => found.status), stopped });
  for (const pid of stopped) terminal.note(`Ended process ${pid} and its servers.`);
}

/** Ends only the servers of `--server`. The daemon keeps running. */
async function endServers(chosen: FoundDaemon[], options: CommonOptions): Promise<void> {
  if (chosen.some((found) => !found.status)) throw new SilentDaemonError();
  const daemons = withChosenServers(chosen, options.server);
  if (daemons.some(({ status }) => status?.build !== thisBuild())) {
    throw new UsageError(
      '"patchbay up" was started by another version, so it can only be ended whole, without --server.',
    );
  }
  const ending = daemons.map((found) => stop(found.path, namesOf(found)));
  await terminal.during(() => 'Stopping', Promise.all(ending));
  const servers = [...new Set(daemons.flatMap(namesOf))];
  if (options.json) return terminal.json({ success: true, stopped: [], servers });
  for (const name of servers) terminal.note(`Ended ${quoted(name)}. It starts again when it is next used.`);
}

const namesOf = ({ status }: FoundDaemon): string[] => status?.servers.map(({ name }) => name) ?? [];

/** The daemons that have one of the servers of `--server`, each with only those. */
function withChosenServers(daemons: FoundDaemon[], names: string[] | undefined): FoundDaemon[] {
  if (!names || daemons.length === 0) return daemons;
  const known = daemons.flatMap(namesOf);
  const unknown = names.find((name) => !known.includes(name));
  if (unknown !== undefined) {
    throw new UsageError(`No server ${quoted(unknown)} is kept.${suggestionFor(unknown, known)}`, 'NOT_FOUND');
  }
  return daemons.flatMap(({ path, status }) => {
    const servers = status?.servers.filter(({ name }) => names.includes(name)) ?? [];
    return status && servers.length > 0 ? { path, status: { ...status, servers } } : [];
  });
}

/** The daemon for the command's sources. With no source option, also the daemons that were started in this folder. */
async function chooseDaemons(options: CommonOptions): Promise<FoundDaemon[]> {
  const own = options.all ? undefined : ownSocket(options);
  const all = (await Promise.all(socketsIn(socketFolder(options)).map((path) => readStatus(path)))).flat();
  const chosen = all.filter(
    ({ path, status }) => options.all || path === own || (!namesSources(options) && status?.folder === process.cwd()),
  );
  const others = all.length - chosen.length;
  if (all.length === 0) terminal.note('Nothing is up.');
  else if (others > 0) {
    const count = chosen.length > 0 ? `${others} more` : `Nothing is up here, but ${others}`;
    terminal.note(`${count} ${others === 1 ? 'is' : 'are'} up for other sources. Add --all to include them.`);
  }
  return chosen;
}

/** Reads no config file, so that a daemon can be ended even if one is broken or gone. */
function ownSocket(options: CommonOptions): string | undefined {
  try {
    return socketPath(options, new Sources(options));
  } catch (error) {
    if (namesSources(options)) throw error;
    return undefined;
  }
}

async function readStatus(path: string): Promise<FoundDaemon[]> {
  try {
    const contact = await greet(path, { request: 'status' });
    return contact ? [{ path, status: contact.status }] : [];
  } catch (error) {
    if (error instanceof SilentDaemonError) return [{ path }];
    throw error;
  }
}

const shown = ({ build: _build, ...status }: DaemonStatus): Omit<DaemonStatus, 'build'> => status;
