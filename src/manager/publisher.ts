import type { Prompt, Resource, ResourceTemplate, Tool } from '@modelcontextprotocol/sdk/types.js';
import { inject, injectable } from 'inversify';
import type { Catalogue } from '../connection/catalogue.js';
import type { Change, Registered, ServerStatus } from '../contracts/events.js';
import type { NamingPolicy } from '../contracts/naming.js';
import { INTERNAL_TOKENS } from '../contracts/tokens.js';
import { changeBetween } from '../registry/diff.js';
import { NameTable, spellPrompt, spellTool } from '../registry/names.js';
import { Registry } from '../registry/registry.js';
import { quoted } from '../support/text.js';
import type { Member } from './member.js';
import { Roster } from './roster.js';
import { type Stream, Streams } from './streams.js';

const MOST_NAMES_IN_A_WARNING = 50;

type ResourceLists = readonly [ReadonlyMap<string, Resource>, ReadonlyMap<string, ResourceTemplate>];
const NO_RESOURCES: ResourceLists = [new Map(), new Map()];

/** Copies servers' lists and states into the registries, and emits what that changed. */
@injectable()
export class Publisher {
  readonly tools: Registry<Tool>;
  readonly prompts: Registry<Prompt>;
  readonly #roster: Roster;
  readonly #streams: Streams;
  readonly #resources = new Map<string, ResourceLists>();
  readonly #statuses = new Map<string, ServerStatus>();

  constructor(
    @inject(Roster) roster: Roster,
    @inject(Streams) streams: Streams,
    @inject(INTERNAL_TOKENS.Naming) { propose }: NamingPolicy,
  ) {
    this.#roster = roster;
    this.#streams = streams;
    this.tools = new Registry(new NameTable(propose, spellTool));
    this.prompts = new Registry(new NameTable(propose, spellPrompt));
  }

  get statuses(): ServerStatus[] {
    return [...this.#statuses.values()];
  }

  publishLists(member: Member): void {
    const { name, connection } = member;
    const { catalogue } = connection;
    this.#emitTools(this.#update(member, 'tool', this.tools, catalogue.list('tools').items));
    emit(this.#streams.promptChanges, this.#update(member, 'prompt', this.prompts, catalogue.list('prompts').items));
    this.#publishResources(name, catalogue);
  }

  publishStatus(name: string): void {
    const before = this.#statuses.get(name);
    const status = this.#roster.find(name)?.connection.lifecycle.status;
    if (status?.state === before?.state && status?.error === before?.error) return;
    if (status) {
      this.#statuses.set(name, status);
      this.tools.reserve(name);
      this.prompts.reserve(name);
    } else {
      this.#statuses.delete(name);
    }
    this.#streams.servers.emit(() => this.statuses);
  }

  withdraw(name: string): void {
    this.#emitTools(this.tools.remove(name));
    emit(this.#streams.promptChanges, this.prompts.remove(name));
    this.#publishResources(name, undefined);
  }

  #update<Definition extends { name: string }>(
    { name, connection }: Member,
    noun: string,
    registry: Registry<Definition>,
    definitions: ReadonlyMap<string, Definition>,
  ): Change<Registered<Definition>> | undefined {
    const { change, displaced } = registry.update(name, definitions);
    if (displaced.length > 0) {
      const shown = displaced.slice(0, MOST_NAMES_IN_A_WARNING).map((entry) => quoted(entry.name));
      const more = displaced.length > shown.length ? `, and ${displaced.length - shown.length} more` : '';
      const subject = displaced.length === 1 ? `a ${noun} name` : `${displaced.length} ${noun} names`;
      connection.server.logger.warn(
        `Another server holds ${subject} of this one. Remapped: ${shown.join(', ')}${more}.`,
        { topic: 'remapping' },
      );
    }
    return change;
  }

  #emitTools(change: Change<Registered<Tool>> | undefined): void {
    emit(this.#streams.toolChanges, change);
    if (change) this.#streams.tools.emit(() => this.tools.all);
  }

  #publishResources(name: string, catalogue: Catalogue | undefined): void {
    const before = this.#resources.get(name) ?? NO_RESOURCES;
    const after: ResourceLists = catalogue
      ? [catalogue.list('resources').items, catalogue.list('resourceTemplates').items]
      : NO_RESOURCES;
    if (catalogue) this.#resources.set(name, after);
    else this.#resources.delete(name);
    if (before[0] === after[0] && before[1] === after[1]) return;
    const merged = ([resources, templates]: ResourceLists): Map<string, Resource | ResourceTemplate> =>
      new Map<string, Resource | ResourceTemplate>([...resources, ...templates]);
    emit(this.#streams.resourceChanges, changeBetween(name, merged(before), merged(after)));
  }
}

function emit<Value>(stream: Stream<Value>, value: Value | undefined): void {
  if (value) stream.emit(() => value);
}
