import type { Fields } from '../../rpc/messages.js';
import type { Schema } from '../../schema/reading.js';
import { assertNotRounded, repairArguments } from '../../schema/repair.js';
import { inTurn, type WorkOwner } from '../../support/async/turns.js';
import { isRecord } from '../../support/json/json.js';
import { mayHaveLeaf } from '../../support/json/map-leaves.js';

/** It must not match an id or a date, which many calls have. */
const MAY_BE_JSON = /^\s*(?:["[{]|(?:-?\d+(?:\.\d+)?(?:e[-+]?\d+)?|true|false|null)\s*$)/i;

const mayBeMistake = (leaf: unknown): boolean => leaf === null || (typeof leaf === 'string' && MAY_BE_JSON.test(leaf));

const parsedArguments = new WeakSet<object>();

/** For a request with a number such as 1e21 from a framework's parser. Only the tool's schema says if it may be rounded. */
export function markAsParsed(params: unknown): void {
  if (isRecord(params) && isRecord(params.arguments)) parsedArguments.add(params.arguments);
}

/**
 * A host passes on what its model wrote, and many servers accept `"3"` for an integer. The manager's validation does
 * not, so the arguments are repaired as the adapters repair them. Most calls have nothing to repair, and skip the schema.
 */
export function repaired(args: Fields, schema: Schema, owner: WorkOwner): Fields | Promise<Fields> {
  if (parsedArguments.has(args)) assertNotRounded(args, schema);
  return mayHaveLeaf(args, mayBeMistake) ? inTurn(owner, () => repairArguments(args, schema)) : args;
}
