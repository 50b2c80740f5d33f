import { statSync } from 'node:fs';
import { resolve } from 'node:path';
import { parseDotenv } from '../../config/document.js';
import { DEFAULT_MAX_BYTES } from '../../config/load-config.js';
import { readTextFile } from '../../config/text-file.js';
import type { WrittenServer } from '../../config/written.js';
import { stringifyExactly } from '../../support/json/exact-json.js';
import { someNames } from '../terminal/content.js';
import { confirm, converse } from '../terminal/dialogue.js';
import { type CommonOptions, invocation, UsageError } from '../terminal/invocation.js';
import { terminal } from '../terminal/terminal.js';
import { describeServer, visible } from './describe-entry.js';
import type { SourceFile } from './source-files.js';
import { TrustStore } from './trust-store.js';

const CONTINUE_SECRET = /secrets\.([^\s}\\]+)/g;

/**
 * The entries that the current folder controls. In a project's file, that is every enabled entry. In the user's own file,
 * it is those for which Continue reads a secret from the folder's dotenv files, since the secret may be the URL.
 */
export async function needingTrust(file: SourceFile, servers: readonly WrittenServer[]): Promise<WrittenServer[]> {
  const active = servers.filter(({ isOff }) => !isOff);
  if (file.origin === 'project') return active;
  const continues = file.origin === 'user' ? active.filter(({ context }) => context.host === 'continue') : [];
  const names = continues.length > 0 ? await dotenvNamesHere() : [];
  return continues.filter(({ entry }) =>
    [...stringifyExactly(entry).matchAll(CONTINUE_SECRET)].some(([, name = '']) => names.includes(name)),
  );
}

async function dotenvNamesHere(): Promise<string[]> {
  const paths = ['.env', '.continue/.env'].map((path) => resolve(path));
  const texts = await Promise.all(
    paths.map(async (path) => (statSync(path).isFile() ? readTextFile(path, DEFAULT_MAX_BYTES) : '')).map(orEmpty),
  );
  return texts.flatMap((text) => Object.keys(parseDotenv(text)));
}

const orEmpty = (text: Promise<string>): Promise<string> => text.catch(() => '');

/** Resolves if the user trusts what these entries would do, and asks them if `mayAsk`. Otherwise it throws. */
export async function requireTrust(
  options: CommonOptions,
  file: SourceFile,
  servers: readonly WrittenServer[],
  mayAsk: boolean,
): Promise<void> {
  if (['1', 'true'].includes(process.env.PATCHBAY_TRUST ?? '')) return;
  const concerned = await needingTrust(file, servers);
  if (concerned.length === 0) return;
  const store = new TrustStore(options);
  const statusOf = await store.readStatuses(file);
  const untrusted = concerned.filter((server) => statusOf(server) !== 'trusted');
  if (untrusted.length === 0) return;

  const listed = someNames(untrusted.map(({ name }) => name));
  const isChanged = untrusted.length < concerned.length || untrusted.some((server) => statusOf(server) === 'changed');
  const path = visible(file.path);
  const problem =
    file.origin === 'user'
      ? `This folder is not trusted, and its .env files give values to ${listed} of ${path}.`
      : `${path} ${isChanged ? 'has changed since you trusted it, in' : 'is not trusted. It has'} ${listed}.`;
  if (mayAsk && terminal.canAsk) {
    const entries = untrusted.map((server) =>
      describeServer(server, statusOf(server) === 'changed' ? ' (changed)' : ''),
    );
    terminal.say([problem, ...entries].join('\n'));
    terminal.say('A command runs as you. A URL is sent its headers. Variables and files that an entry names are read.');
    const question = `Trust ${untrusted.length === 1 ? 'this server' : `these ${untrusted.length} servers`}?`;
    if (await converse(invocation.signal, (dialogue) => confirm(dialogue, question)))
      return store.trust(file.path, untrusted);
    throw new UsageError(`${path} was not used, since you do not trust it.`, 'INVALID_CONFIG');
  }
  const command = `patchbay trust${file.host ? ` --from ${file.host}` : ''}`;
  const where = options.stateDir ? 'here, with the same state folder' : 'here';
  const named = file.origin === 'project' ? ', name it with --config,' : '';
  throw new UsageError(
    `${problem}\nA config file can run any program and send your variables anywhere. Read it, and then run ` +
      `"${command}" ${where}${named} or set PATCHBAY_TRUST=1 in CI.`,
    'INVALID_CONFIG',
  );
}
