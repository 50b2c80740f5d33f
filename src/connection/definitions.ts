import { isDeepStrictEqual } from 'node:util';
import type { Prompt, Resource, ResourceTemplate, Tool } from '@modelcontextprotocol/sdk/types.js';
import type { PatchbayError } from '../contracts/errors.js';
import { forEachInSlices } from '../support/async/slices.js';
import { hasMoreValuesThan } from '../support/json/deep-json.js';
import { withBigInts } from '../support/json/exact-json.js';
import { isRecord, mapStrings } from '../support/json/json.js';
import { MAX_HASHED_LENGTH } from '../support/json/shapes.js';
import type { SecretSet } from '../support/secrets/secrets.js';
import { matchesAny } from '../support/text/glob.js';
import { quoted, truncate } from '../support/text/text.js';
import { isDeeperThan, repairInputSchema, withoutBadFields } from './repair.js';
import type { ServerContext } from './server-context.js';
import type { ServerLock } from './server-lock.js';

export interface Definitions {
  readonly tools: Tool;
  readonly prompts: Prompt;
  readonly resources: Resource;
  readonly resourceTemplates: ResourceTemplate;
}

export type ListName = keyof Definitions;

export const LISTS = {
  tools: { method: 'tools/list', kind: 'tools', key: 'name', noun: 'tool' },
  prompts: { method: 'prompts/list', kind: 'prompts', key: 'name', noun: 'prompt' },
  resources: { method: 'resources/list', kind: 'resources', key: 'uri', noun: 'resource' },
  resourceTemplates: { method: 'resources/templates/list', kind: 'resources', key: 'uriTemplate', noun: 'template' },
} as const;

export const LIST_NAMES = Object.keys(LISTS) as ListName[];
export const NAMES_OF_KIND = {
  tools: ['tools'],
  prompts: ['prompts'],
  resources: ['resources', 'resourceTemplates'],
} as const;

/** One of a server's lists. Unchanged definitions keep their object identity, and so does an unchanged map. */
export interface List<Item> {
  /** By name or URI, in the server's order. */
  readonly items: ReadonlyMap<string, Item>;
  /** Why an item was left out, by its name. */
  readonly refused: ReadonlyMap<string, PatchbayError>;
}

export const EMPTY_LIST: List<never> = { items: new Map<string, never>(), refused: new Map() };

/** The fields from which secrets are removed. Calls depend on names, URIs and constraints, so those stay. */
const PROSE_FIELDS = new Set(['description', 'title', 'default', 'examples', '$comment']);
const MAX_WARNINGS = 20;
/** A longer list is processed in slices, so that it does not block the event loop. */
const MAX_UNSLICED_ITEMS = 200;
const MAX_UNSLICED_VALUES = 20_000;
/** One definition is copied and walked whole, many times. This is more than a megabyte of ordinary schema. */
const MAX_DEFINITION_VALUES = 100_000;

/** The names of the items that a lock has left out. */
export function withheldIn({ refused }: List<unknown>): string[] {
  return [...refused].flatMap(([name, { code }]) => (code === 'LOCK_MISMATCH' ? name : []));
}

/**
 * Keeps the good items of a list, repairs those that it can, and leaves out the rest with a warning. With a `lock`, only
 * the tools and prompts that it has are good.
 */
export async function acceptList<Name extends ListName>(
  server: ServerContext,
  name: Name,
  received: readonly unknown[],
  previous: List<Definitions[Name]>,
  lock?: ServerLock,
): Promise<List<Definitions[Name]>> {
  const { key, noun, kind } = LISTS[name as ListName];
  const items = new Map<string, Definitions[Name]>();
  const refused = new Map<string, PatchbayError>();
  const refuse = (id: string, code: 'INVALID_RESULT' | 'TOO_LARGE', reason: string): void => {
    const message = `The ${noun} ${quoted(id)} is left out: ${reason}.`;
    if (!previous.refused.has(id) && !refused.has(id) && refused.size < MAX_WARNINGS) server.logger.warn(message);
    if (!refused.has(id)) refused.set(id, server.error(code, message));
  };

  const { maxSchemaDepth } = server.limits;
  let kept = 0;
  const accept = (item: unknown): void => {
    const id = isRecord(item) ? item[key] : undefined;
    if (!isRecord(item) || typeof id !== 'string' || id === '') return refuse('', 'INVALID_RESULT', `it has no ${key}`);
    if (id.length > MAX_HASHED_LENGTH)
      return refuse(truncate(id, 200), 'TOO_LARGE', `its ${key} has more than ${MAX_HASHED_LENGTH} characters`);
    if (items.has(id) || refused.get(id)?.code === 'LOCK_MISMATCH' || (name === 'tools' && isFilteredOut(server, id)))
      return;
    if (hasMoreValuesThan(item, MAX_DEFINITION_VALUES))
      return refuse(id, 'TOO_LARGE', `its definition has more than ${MAX_DEFINITION_VALUES} JSON values`);
    if (isDeeperThan(item, maxSchemaDepth + 1)) {
      const reason = `its schema has more than ${maxSchemaDepth} levels. Raise limits.maxSchemaDepth to allow it`;
      return refuse(id, 'TOO_LARGE', reason);
    }
    const definition = withoutBadFields(withBigInts(item));
    // A URI that was sent as a large integer has just become a `bigint`.
    definition[key] = id;
    if (typeof definition.name !== 'string') definition.name = id;
    if (name === 'tools') {
      definition.inputSchema = repairInputSchema(definition.inputSchema);
      if (!definition.inputSchema) return refuse(id, 'INVALID_RESULT', 'its inputSchema does not describe an object');
    }
    const clean = server.secrets.mayHaveCredentials ? withoutSecrets(definition, key, server.secrets) : definition;
    const mismatch = kind !== 'resources' && lock?.check(kind, clean as Record<string, unknown>);
    if (mismatch) return void refused.set(id, mismatch);
    const known = previous.items.get(id);
    const isKept = known !== undefined && isDeepStrictEqual(known, clean);
    items.set(id, isKept ? known : (clean as Definitions[Name]));
    kept += Number(isKept);
  };
  if (received.length > MAX_UNSLICED_ITEMS || hasMoreValuesThan(received, MAX_UNSLICED_VALUES))
    await forEachInSlices(received, accept);
  else received.forEach(accept);
  const list = { items, refused };
  const withholdsTheSame = !lock || isDeepStrictEqual(new Set(withheldIn(list)), new Set(withheldIn(previous)));
  return kept === items.size && kept === previous.items.size && withholdsTheSame
    ? { items: previous.items, refused }
    : list;
}

function isFilteredOut({ settings: { config } }: ServerContext, tool: string): boolean {
  const { includeTools, excludeTools } = config;
  if (includeTools && !matchesAny(tool, includeTools)) return true;
  return excludeTools !== undefined && matchesAny(tool, excludeTools);
}

export function withoutSecrets(
  definition: Record<string, unknown>,
  idField: string,
  secrets: SecretSet,
  redact = (text: string): string => secrets.redactDefinition(text),
): object {
  const clean = { ...mapStrings(definition, (text, key) => (PROSE_FIELDS.has(key) ? redact(text) : text)) };
  if (clean._meta) clean._meta = secrets.redactWithin(clean._meta, redact);
  if (idField !== 'name') clean.name = redact(clean.name as string);
  return clean;
}
