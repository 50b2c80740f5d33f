import { PatchbayError } from '../../contracts/errors.js';
import type { LockSource } from '../../contracts/lock.js';
import type { NameOwner } from '../../contracts/naming.js';
import { canonicalCopy, isRecord, isString } from '../json/json.js';
import { type FileKind, JsonFile, pathOf } from './json-file.js';
import { isContainer } from '../json/map-leaves.js';
import { SAFE_TOOL_NAME } from '../mcp/tool-name.js';
import { findProblem, type Rule, type Rules, rules, type RuleTable } from '../options/check.js';
import { quoted } from '../text/text.js';
import { LOCKED_KINDS, type LockedItem, type LockedKind, type LockedServer, type Offer, offersOf } from './offers.js';

const LOCK_FILE: FileKind = {
  noun: 'lock file',
  version: 1,
  remedy: 'Restore it from version control, or make a new one with "patchbay lock".',
};

const mapOf = (noun: string): Rule =>
  rules.custom(`an object of ${noun}`, (value) => isRecord(value) && Object.values(value).every(isRecord));

const OFFER_RULES: Rules<Offer> = {
  description: rules.text,
  instructions: rules.text,
  tools: mapOf('tools'),
  prompts: mapOf('prompts'),
};
const SERVER_RULES: Rules<LockedServer> = {
  ...OFFER_RULES,
  protocolVersion: rules.text,
  capabilities: rules.required(rules.object),
  forClientsWith: mapOf('lists'),
};
const ITEM_RULES: Record<LockedKind, Rules<LockedItem>> = {
  tools: {
    exposedName: rules.custom(
      'a letter and then up to 63 letters, digits, _ or -',
      (name) => isString(name) && SAFE_TOOL_NAME.test(name),
    ),
    definition: rules.required(
      rules.custom(
        'an object with the inputSchema of an object',
        (tool) => isRecord(tool) && isRecord(tool.inputSchema) && tool.inputSchema.type === 'object',
      ),
    ),
  },
  prompts: { exposedName: rules.text, definition: rules.required(rules.object) },
};

/** The exposed names that a lock gives to tools, or to prompts. */
export class LockedNames {
  readonly #owners = new Map<string, NameOwner>();
  readonly #byServer = new Map<string, Map<string, string>>();

  nameOf(server: string, originalName: string): string | undefined {
    return this.#byServer.get(server)?.get(originalName);
  }

  ownerOf(name: string): NameOwner | undefined {
    return this.#owners.get(name);
  }

  /** Returns false if the item has another name already, or the name has another item. */
  add(server: string, originalName: string, name: string): boolean {
    const earlier = this.nameOf(server, originalName);
    if (earlier !== undefined || this.#owners.has(name)) return earlier === name;
    this.#byServer.set(server, (this.#byServer.get(server) ?? new Map<string, string>()).set(originalName, name));
    this.#owners.set(name, { server, originalName });
    return true;
  }
}

/** A lock that has been checked. It never changes, so a pool's managers share one. */
export class LockFile {
  readonly servers: ReadonlyMap<string, LockedServer>;
  readonly names: Readonly<Record<LockedKind, LockedNames>> = { tools: new LockedNames(), prompts: new LockedNames() };
  readonly #file: JsonFile;

  /** Throws if the lock is missing, damaged or of a later format. */
  static read(source: LockSource | LockFile): LockFile {
    if (source instanceof LockFile) return source;
    if (source instanceof URL || (isString(source) && !source.trimStart().startsWith('{'))) {
      const file = new JsonFile(LOCK_FILE, pathOf(source));
      return new LockFile(file, file.read());
    }
    const file = new JsonFile(LOCK_FILE);
    if (isString(source)) return new LockFile(file, file.parse(source.trimStart()));
    // A copy, so that a later change to the user's object has no effect.
    return new LockFile(file, canonicalCopy(file.check(source)) as Record<string, unknown>);
  }

  /** The text of a lock file, with the keys of every object in order. */
  static print(path: string, servers: ReadonlyMap<string, LockedServer>): string {
    return new JsonFile(LOCK_FILE, path).print({ servers: canonicalCopy(Object.fromEntries(servers)) });
  }

  private constructor(file: JsonFile, content: Record<string, unknown>) {
    this.#file = file;
    this.#check(() => 'it', content, { servers: rules.required(mapOf('servers')) });
    this.servers = new Map(Object.entries(content.servers as Record<string, LockedServer>));
    for (const [server, entry] of this.servers) {
      const subject = (): string => `the server ${quoted(server)}`;
      this.#check(subject, entry, SERVER_RULES);
      for (const extra of Object.values(entry.forClientsWith ?? {})) this.#check(subject, extra, OFFER_RULES);
      for (const kind of LOCKED_KINDS) {
        for (const offer of offersOf(entry)) this.#readItems(server, kind, offer);
      }
    }
  }

  /** The error for a server that has no entry. */
  lacks(server: string): PatchbayError {
    const message = `${this.#file.subject} has no server ${quoted(server)}. Add it with "patchbay lock".`;
    return new PatchbayError('LOCK_MISMATCH', message, { server });
  }

  #readItems(server: string, kind: LockedKind, offer: Offer): void {
    for (const [originalName, item] of Object.entries(offer[kind] ?? {})) {
      this.#check(() => `${quoted(originalName)} of the server ${quoted(server)}`, item, ITEM_RULES[kind]);
      const { exposedName, definition } = item;
      putRequiredFirst(definition.inputSchema);
      putRequiredFirst(definition.outputSchema);
      if (exposedName !== undefined && !this.names[kind].add(server, originalName, exposedName)) {
        throw this.#file.damaged(`the exposed name ${quoted(exposedName)} conflicts with another entry`);
      }
    }
  }

  #check(subject: () => string, value: object, table: RuleTable): void {
    const problem = findProblem(value, table);
    if (problem) throw this.#file.damaged(`${subject()} ${problem.text}`);
  }
}

/**
 * A lock sorts every object, since some servers list keys in a new order each time. Models write arguments in the
 * schema's order, though, and `required` still has the one that its author chose.
 */
function putRequiredFirst(schema: unknown): void {
  if (!isContainer(schema)) return;
  for (const key in schema) putRequiredFirst(schema[key]);
  const { properties, required } = schema;
  if (!isRecord(properties) || !Array.isArray(required)) return;
  const first = required.filter((name): name is string => isString(name) && Object.hasOwn(properties, name));
  const names = Object.keys(properties);
  if (first.every((name, index) => name === names[index])) return;
  schema.properties = Object.fromEntries([...first, ...names].map((name) => [name, properties[name]]));
}
