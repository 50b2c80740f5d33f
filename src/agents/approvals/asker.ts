import type { CallOptions } from '../../contracts/calls.js';
import { tryOrNothing } from '../../contracts/errors.js';
import type { ToolReference } from '../../contracts/tool-provider.js';
import { delay } from '../../support/async/waiting.js';
import { hashOf } from '../../support/json/json.js';
import { snapshot } from '../../support/json/snapshot.js';
import type { ProviderInternals } from '../../support/mcp/internals.js';
import type { Asker } from '../../support/storage/asked-calls.js';

/** Who makes a call to `tool` through an adapter. A `context` that is not JSON says nothing. */
export async function askerOf(
  internals: ProviderInternals,
  chatUser: string | undefined,
  tool: ToolReference,
  options: CallOptions,
): Promise<Asker> {
  const values = (await internals.boundValues?.(tool, options)) ?? {};
  const context = options.context ?? internals.context;
  return {
    user: chatUser === undefined ? undefined : hashOf([chatUser]),
    context: tryOrNothing(() => hashOf(snapshot({ context }, 'The members', 'context'))),
    bound: Object.fromEntries(Object.entries(values).map(([name, value]) => [name, hashOf([value])])),
  };
}

export const looksAlike = (one: Asker, other: Asker): boolean =>
  one.user === other.user && one.context === other.context;

/** Whether the present user may answer for a call of `before`. The users of one tenant differ in what their toolsets bind. */
export async function mayAnswerFor(before: Asker, now: Asker, askAgain: () => Promise<Asker>): Promise<boolean> {
  const differing = Object.keys({ ...before.bound, ...now.bound }).filter(
    (name) => now.bound[name] !== before.bound[name],
  );
  if (differing.length === 0) return true;
  if (!differing.every((name) => Object.hasOwn(before.bound, name) && Object.hasOwn(now.bound, name))) return false;
  if (now.user !== undefined) return now.user === before.user;
  if (!looksAlike(before, now)) return false;
  // A value that changes by itself, such as a random id, says nothing about who is calling.
  await delay(2);
  const again = await askAgain();
  return differing.every((name) => now.bound[name] !== again.bound[name]);
}
