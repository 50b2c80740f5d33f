import type { Fields } from '../../rpc/messages.js';
import type { Schema } from '../../schema/reading.js';
import { repairArguments } from '../../schema/repair.js';
import { inTurn, type WorkOwner } from '../../support/async/turns.js';
import { mayHaveLeaf } from '../../support/json/map-leaves.js';

/** It must not match an id or a date, which many calls have. */
const MAY_BE_JSON = /^\s*(?:["[{]|(?:-?\d+(?:\.\d+)?(?:e[-+]?\d+)?|true|false|null)\s*$)/i;

const mayBeMistake = (leaf: unknown): boolean => leaf === null || (typeof leaf === 'string' && MAY_BE_JSON.test(leaf));

/**
 * A host passes on what its model wrote, and many servers accept `"3"` for an integer. The manager's validation does
 * not, so the arguments are repaired as the adapters repair them. Most calls have nothing to repair, and skip the schema.
 */
export function repaired(args: Fields, schema: Schema, owner: WorkOwner): Fields | Promise<Fields> {
  return mayHaveLeaf(args, mayBeMistake) ? inTurn(owner, () => repairArguments(args, schema)) : args;
}
