// A durable id is the task's encoded reference, so that a restarted gateway can find the task. A client can edit it to
// name another tool, so a toolset believes only a reference that is signed, together with the values that it binds.
import { createHmac, randomBytes, randomUUID, timingSafeEqual } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import type { PluginHost } from '../../contracts/context.js';
import { messageOf } from '../../contracts/errors.js';
import type { TaskReference } from '../../contracts/tasks.js';
import type { Fields } from '../../rpc/messages.js';
import { ignore } from '../../support/async/waiting.js';
import { stringifyExactly } from '../../support/json/exact-json.js';
import { hashOf, isRecord, isString, jsonOrNothing } from '../../support/json/json.js';
import { internalsOf } from '../../support/mcp/internals.js';
import { currentTool } from '../../support/mcp/providers.js';
import { type RecordFormat, Records } from '../../support/storage/records.js';
import { oneLine } from '../../support/text/text.js';
import { boundValuesOf } from './call-access.js';
import type { RelayedCall } from './relayed-call.js';

const KEYS: RecordFormat<string> = { kind: 'gateway-key', version: 1, isValid: isString };
const KEY_ID = 'tasks';
/** Goes into a store that has no key, so that the managers of one process agree even if each has a store in memory. */
const PROCESS_KEY = randomBytes(32).toString('base64url');

/** Tenants and users who log in get random ids, since one could edit a reference to reach another's task. */
const hasDurableIds = ({ origin: { session } }: RelayedCall): boolean =>
  session.tenant === undefined && session.user === undefined;

export async function taskIdOf(call: RelayedCall, reference: TaskReference): Promise<string> {
  if (!hasDurableIds(call)) return randomUUID();
  // The task has started, and this gateway finds it without a signature.
  const signature = await signatureOf(call, reference).catch((error: unknown) => {
    call.origin.session.logger.warn(`A task's id could not be signed: ${oneLine(messageOf(error))}`);
  });
  return Buffer.from(stringifyExactly({ ...reference, signature })).toString('base64url');
}

/** What a durable id holds, which its client may have edited. */
export function contentOf(id: string, call: RelayedCall): Fields | undefined {
  const content = hasDurableIds(call) && jsonOrNothing(Buffer.from(id, 'base64url').toString());
  return isRecord(content) ? content : undefined;
}

/**
 * The reference in an id's content, if `call` may resume it. It sets the tool of `call`. It rejects if the store
 * fails, since a client gives up on a task that is said to be unknown.
 */
export async function verifiedReference(
  { signature, ...fields }: Fields,
  call: RelayedCall,
): Promise<TaskReference | undefined> {
  // `resumeTask` checks its shape.
  const reference = fields as unknown as TaskReference;
  call.tool = { name: reference.tool, server: reference.server, originalName: reference.tool };
  if (internalsOf(call.provider)?.key === undefined) return reference;
  if (!isString(signature) || !(await currentTool(call.provider, call.tool).catch(ignore))) return undefined;
  const expected = await signatureOf(call, reference);
  const isSigned = expected && timingSafeEqual(Buffer.from(hashOf(signature)), Buffer.from(hashOf(expected)));
  return isSigned ? reference : undefined;
}

async function signatureOf(call: RelayedCall, reference: TaskReference): Promise<string | undefined> {
  const host = internalsOf(call.provider)?.host;
  const values = (): Promise<Fields | void> => boundValuesOf(call, call.tool).catch(ignore);
  const [first, second] = [await values(), await values()];
  if (!host || !first || !second) return undefined;
  // A value that changes by itself, such as a random id, says nothing about who is calling.
  const bound = Object.entries(first).filter(([name, value]) => isDeepStrictEqual(value, second[name]));
  const signed = hashOf({ reference, bound: Object.fromEntries(bound) });
  return createHmac('sha256', await keyOf(host))
    .update(signed)
    .digest('base64url');
}

async function keyOf(host: PluginHost): Promise<string> {
  const keys = new Records(host, KEYS);
  const create = async (): Promise<string> => {
    const stored = await keys.read(KEY_ID);
    if (stored === undefined) await keys.write(KEY_ID, PROCESS_KEY);
    return stored ?? PROCESS_KEY;
  };
  return (await keys.read(KEY_ID)) ?? keys.withLock(KEY_ID, create);
}
