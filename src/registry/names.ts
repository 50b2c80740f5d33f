import type { Naming, NamingFunction } from '../contracts/naming.js';
import { hashOf } from '../support/json.js';

/** What OpenAI, Anthropic, Gemini and Bedrock Converse all accept. */
const SAFE_NAME = /^[a-zA-Z][a-zA-Z0-9_-]{0,63}$/;
const HASH_LENGTH = 8;
const LONGEST_STEM = 64 - HASH_LENGTH - 1;
/** A long name keeps both ends: the start says whose it is, and the end what it does. */
const KEPT_START = 22;

export const firstWins: NamingFunction = ({ server, name, taken }) => (taken ? `${server}__${name}` : name);
const qualified: NamingFunction = ({ server, name }) => `${server}__${name}`;

export function namingFunction(naming: Naming): NamingFunction | undefined {
  if (typeof naming === 'function') return naming;
  return naming === 'first-wins' ? firstWins : naming === 'qualified' ? qualified : undefined;
}

/** Turns a proposal into a name that its readers accept. With a `salt`, the name must differ from the plain one. */
export type Spelling = (proposal: string, salt?: unknown) => string;

const shortHash = (value: unknown): string => hashOf(value).slice(0, HASH_LENGTH);

/** Only people read a prompt's name, so any text will do. */
export const spellPrompt: Spelling = (proposal, salt) => (salt ? `${proposal}_${shortHash(salt)}` : proposal);

export const spellTool: Spelling = (proposal, salt) => {
  if (!salt && SAFE_NAME.test(proposal)) return proposal;
  const replaced = proposal.replace(/[^a-zA-Z0-9_-]+/g, '_');
  const stem = /^[a-zA-Z]/.test(replaced) ? replaced : `tool_${replaced}`.replace(/^tool_+/, 'tool_');
  // Names in other scripts would all come out alike, and then depend on their order.
  const keepsItsSense = !/\P{ASCII}/u.test(proposal) && SAFE_NAME.test(stem);
  if (!salt && keepsItsSense) return stem;
  const end = stem.slice(KEPT_START + 1 - LONGEST_STEM);
  const short = stem.length > LONGEST_STEM ? `${stem.slice(0, KEPT_START)}_${end}` : stem.replace(/_+$/, '');
  return `${short}_${shortHash(salt ?? proposal)}`;
};

/** Who holds which exposed name. A server keeps a name until it is released, even while it does not list the item. */
export class NameTable {
  readonly #propose: NamingFunction;
  readonly #spell: Spelling;
  readonly #holders = new Map<string, string>();
  /** By server, from its own name to the exposed one. */
  readonly #given = new Map<string, Map<string, string>>();

  constructor(propose: NamingFunction, spell: Spelling) {
    this.#propose = propose;
    this.#spell = spell;
  }

  /** The name that an item has, or would get now. */
  nameOf(server: string, original: string): string {
    return (
      this.#given.get(server)?.get(original) ??
      this.#freeName(server, original, this.#isTaken(server, this.#spell(original)))
    );
  }

  /** Gives a name to each item that has none, and returns those that lost their own to another server. */
  assign(server: string, originals: Iterable<string>): string[] {
    const given = this.#given.get(server) ?? new Map<string, string>();
    this.#given.set(server, given);
    const plain: string[] = [];
    const respelled: string[] = [];
    const contested: string[] = [];
    for (const original of originals) {
      if (given.has(original)) continue;
      const spelled = this.#spell(original);
      (this.#isTaken(server, spelled) ? contested : spelled === original ? plain : respelled).push(original);
    }
    const give = (original: string, taken: boolean): void => {
      const name = this.#freeName(server, original, taken);
      given.set(original, name);
      this.#holders.set(name, server);
    };
    // A name that can stand as it is goes first, so that no made-up name takes its place.
    for (const original of [...plain, ...respelled.sort()]) give(original, false);
    for (const original of contested.sort()) give(original, true);
    return contested;
  }

  release(server: string): void {
    for (const name of this.#given.get(server)?.values() ?? []) this.#holders.delete(name);
    this.#given.delete(server);
  }

  #freeName(server: string, original: string, taken: boolean): string {
    const proposal = this.#propose({ server, name: original, taken });
    let name = this.#spell(proposal);
    for (let attempt = 0; this.#holders.has(name); attempt++) name = this.#spell(proposal, [server, original, attempt]);
    return name;
  }

  #isTaken(server: string, spelled: string): boolean {
    return (this.#holders.get(spelled) ?? server) !== server;
  }
}
