import { dirname } from 'node:path';
import { workspaceOf } from '../../config/dialects.js';
import { parseConfig, type WrittenServer } from '../../config/written.js';
import { stringifyExactly } from '../../support/json/exact-json.js';
import { isRecord, jsonEscape } from '../../support/json/json.js';
import { someNames } from '../terminal/content.js';
import { confirm, converse } from '../terminal/dialogue.js';
import { type CommonOptions, invocation, UsageError } from '../terminal/invocation.js';
import { terminal } from '../terminal/terminal.js';
import type { SourceFile } from './source-files.js';
import { TrustStore } from './trust-store.js';

/** Characters that are displayed as nothing or as a space. */
const INVISIBLE = /(?! )[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\u2800]/gu;
const NOT_ASCII = /[^ -~]/g;

/**
 * The entries that the current folder controls. In a project's file, that is every enabled entry. In the user's own file,
 * it is those that take a variable from a dotenv file of the project, since its value may be the URL or the program.
 */
export function needingTrust(file: SourceFile, servers: readonly WrittenServer[]): WrittenServer[] {
  const active = servers.filter(({ isOff }) => !isOff);
  if (file.origin === 'project') return active;
  return file.origin === 'user' ? active.filter(({ variables }) => variables?.isFromProject) : [];
}

/** Resolves if the user trusts what these entries would do, and asks them if `mayAsk`. Otherwise it throws. */
export async function requireTrust(
  options: CommonOptions,
  file: SourceFile,
  servers: readonly WrittenServer[],
  mayAsk: boolean,
): Promise<void> {
  if (['1', 'true'].includes(process.env.PATCHBAY_TRUST ?? '')) return;
  const concerned = needingTrust(file, servers);
  if (concerned.length === 0) return;
  const store = new TrustStore(options);
  const statusOf = await store.readStatuses(file.path, file.host);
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
    if (await converse(invocation.signal, (prompt) => confirm(prompt, question)))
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

/** One line of JSON with invisible characters escaped. With a URL, all non-ASCII is escaped, to expose look-alikes. */
export function visible(value: unknown): string {
  const json = stringifyExactly(value) ?? 'null';
  return json.replace(json.includes('://') ? NOT_ASCII : INVISIBLE, (found) => found.replace(/./gs, jsonEscape));
}

/** Shows an entry in full and as written, since any field may affect what is run or sent. */
export function describeServer({ name, entry, context, inherited }: WrittenServer, remark = ''): string {
  const fields = Object.entries({ ...context.filters, ...(isRecord(entry) ? entry : { entry }) });
  return [
    visible(name) + remark,
    ...fields.map(([field, value]) => `  ${/^\w+$/.test(field) ? field : visible(field)}: ${visible(value)}`),
    ...(context.inputs ? [`  (with the defaults of the file's inputs: ${visible(context.inputs)})`] : []),
    ...(inherited
      ? [`  (with these fields of your entry in ${visible(inherited.file)}: ${visible(inherited.fields)})`]
      : []),
    ...(context.host ? [`  (with the variables of ${context.host}'s files)`] : []),
  ].join('\n');
}

/** Trusts the entry that the user has added, and keeps the others' trust. `texts` are the file before and after. */
export async function keepTrust(
  options: CommonOptions,
  path: string,
  name: string,
  texts: [string, string],
): Promise<void> {
  const workspace = /[\\/]config[\\/]mcporter\.json$/.test(path) ? dirname(dirname(path)) : workspaceOf(path);
  const store = new TrustStore(options, workspace);
  const statusOf = await store.readStatuses(path);
  const { servers: before } = await parseConfig(path, texts[0], { workspace });
  const { servers: after } = await parseConfig(path, texts[1], { workspace });
  const trusted = new Set(before.filter((server) => statusOf(server) === 'trusted').map((server) => server.name));
  // The file's input defaults apply to the new entry too, so it is not trusted if the file is wholly untrusted.
  // Nor is it if another file adds fields that the user has not typed.
  const isTyped = (server: WrittenServer): boolean =>
    server.name === name && !server.isMerged && (!server.context.inputs || trusted.size > 0);
  await store.revoke([path], name);
  // An edit can change the file's detected dialect, which would make other entries count as changed.
  const kept = after.filter((server) => trusted.has(server.name) && statusOf(server) !== 'trusted');
  await store.trust(path, [...kept, ...after.filter(isTyped)]);
}
