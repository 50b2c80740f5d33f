// One server's entry in a lock file. It is stored, so do not rename its fields.
import type { ClientCapabilities, ServerCapabilities } from '@modelcontextprotocol/sdk/types.js';

export const LOCKED_KINDS = ['tools', 'prompts'] as const;
export type LockedKind = (typeof LOCKED_KINDS)[number];
/** What a server says of itself. Models are shown both. */
export const LOCKED_TEXTS = ['instructions', 'description'] as const;

export interface LockedItem {
  /** Absent for a tool that only MCP Apps' views may call, and for a name that holds a secret or a path. */
  readonly exposedName?: string;
  /** Without its `name`, which is the item's key. */
  readonly definition: Record<string, unknown>;
}

/** What a server offers to a client. */
export interface Offer {
  readonly description?: string;
  readonly instructions?: string;
  readonly tools?: Readonly<Record<string, LockedItem>>;
  readonly prompts?: Readonly<Record<string, LockedItem>>;
}

export interface LockedServer extends Offer {
  readonly protocolVersion?: string;
  readonly capabilities: ServerCapabilities;
  /** What is added or replaced for a client that declares certain capabilities. A key has their names, between spaces. */
  readonly forClientsWith?: Readonly<Record<string, Offer>>;
}

export const offersOf = (entry: LockedServer): Offer[] => [entry, ...Object.values(entry.forClientsWith ?? {})];

export function itemOf(offer: Offer, kind: LockedKind, name: string): LockedItem | undefined {
  const items = offer[kind];
  return items && Object.hasOwn(items, name) ? items[name] : undefined;
}

/** The capabilities and extensions that a client declares, as `forClientsWith` names them. */
export const capabilityNames = ({ extensions, ...others }: ClientCapabilities): string[] =>
  Object.keys({ ...others, ...extensions });

/** What a client with these capabilities is offered. The part that needs the most of them is applied last. */
export function offerFor(entry: LockedServer, declared: readonly string[]): Offer {
  const parts = Object.entries(entry.forClientsWith ?? {})
    .map(([key, offer]) => ({ needs: key.split(' '), offer }))
    .filter(({ needs }) => needs.every((name) => declared.includes(name)))
    .sort((a, b) => a.needs.length - b.needs.length);
  return parts.reduce<Offer>(
    (all, { offer }) => ({
      ...all,
      ...offer,
      tools: { ...all.tools, ...offer.tools },
      prompts: { ...all.prompts, ...offer.prompts },
    }),
    entry,
  );
}

/** The definitions as a server would list them. */
export function definitionsIn(offer: Offer, kind: LockedKind): Record<string, unknown>[] {
  return Object.entries(offer[kind] ?? {}).map(([name, { definition }]) => Object.assign({}, definition, { name }));
}
