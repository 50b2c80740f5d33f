import type { RequestOptions } from '../../../contracts/calls.js';
import type { McpProvider } from '../../../contracts/mcp-provider.js';
import { EVENT_STREAM_METHOD, HEADER_MISMATCH, NAME_PARAMS } from '../../../contracts/protocol.js';
import type { Fields } from '../../../rpc/messages.js';
import { RpcError } from '../../../rpc/rpc-error.js';
import { forEachInSlices } from '../../../support/async/slices.js';
import { stringifyExactly } from '../../../support/json/exact-json.js';
import { isRecord } from '../../../support/json/json.js';
import { HEADER_SCHEMA } from '../../../support/mcp/internals.js';
import { quoted } from '../../../support/text/text.js';
import type { EventNames, EventType } from '../../catalogue/event-names.js';
import { REFUSED, textParam } from '../../session/parsing.js';
import { rpcCodeOf } from '../failures.js';
import type { RelayedCall } from '../relayed-call.js';
import { forwardedFields } from '../results.js';
import { assertSomeAnswered, ExtensionServers, withoutInvalid } from './extension-servers.js';

const EVENT_NOT_FOUND = -32023;
const DELIVERY_MODES: readonly unknown[] = ['poll', 'push', 'webhook'];

/** The event types of all servers (SEP-3415). A request that names one goes to its server. */
export class Events {
  readonly servers: ExtensionServers;
  /** It has no `listChanged`, since no notification says whose list of event types has changed. */
  readonly settings: Fields = {};

  constructor(
    provider: McpProvider,
    private readonly names: EventNames,
  ) {
    this.servers = new ExtensionServers(provider, 'io.modelcontextprotocol/events', 'events');
  }

  serve(call: RelayedCall, params: Fields): Promise<Fields> | undefined {
    const { method } = call.origin;
    if (method === 'events/list') return this.#list(call);
    return method.startsWith('events/') && NAME_PARAMS.has(method) ? this.#relay(call, params) : undefined;
  }

  async #list(call: RelayedCall): Promise<Fields> {
    const listings = await this.servers.list(call);
    assertSomeAnswered(listings);
    return { events: await this.#show(listings) };
  }

  async #show(listings: readonly { server: string; items: readonly Fields[] }[]): Promise<Fields[]> {
    const byName = new Map<string, { item: Fields; isValid: boolean }>();
    for (const { server, items } of listings) {
      const schemas = new Map<unknown, Fields>();
      await forEachInSlices(items, (item) => {
        if (typeof item.name !== 'string') return;
        const name = this.names.show({ server, name: item.name });
        byName.set(name, { item: { ...item, name }, isValid: isValidEventType(item) });
        const { inputSchema } = item;
        if (isRecord(inputSchema) && stringifyExactly(inputSchema).includes('"x-mcp-header"'))
          schemas.set(item.name, { inputSchema });
      });
      this.names.headerSchemas.set(server, schemas);
    }
    return withoutInvalid([...byName.values()]);
  }

  async #relay(call: RelayedCall, params: Fields): Promise<Fields> {
    const shown = textParam(params, 'name');
    const { server, name } = this.names.typeOf(shown) ?? (await this.#find(shown, call));
    // The provider's error would name a server that has been removed.
    if (!this.servers.settingsOf(server)) throw notFound(shown);
    const renamed = <Event>(event: Event): Event =>
      isRecord(event) && event.name === name ? { ...event, name: shown } : event;
    const schemaOf = (): Fields | undefined => this.names.headerSchemas.get(server)?.get(name);
    const stream = call.origin.method === EVENT_STREAM_METHOD && streamOptions(call, renamed);
    const send = (): Promise<Fields> =>
      call.send(server, { ...params, name }, { ...stream, ...{ [HEADER_SCHEMA]: schemaOf() } });
    const answer = await send().catch(async (error: unknown) => {
      if (rpcCodeOf(error) !== HEADER_MISMATCH) throw error;
      // The event type asks for other headers than when it was last listed.
      await this.#show(await this.servers.list(call, [server]));
      return send();
    });
    const { events } = answer;
    return { ...forwardedFields(answer), ...(Array.isArray(events) && { events: events.map(renamed) }) };
  }

  /** For a name that no client has been shown, as when the client listed before the gateway started. */
  async #find(shown: string, call: RelayedCall): Promise<EventType> {
    const { names: servers } = this.servers;
    const listings = await this.servers.list(call);
    // The name may be that of a server which has failed, so only those before it are given their names.
    const failed = listings.find(({ error }) => error);
    await this.#show(failed ? listings.slice(0, listings.indexOf(failed) + 1) : listings);
    const known = this.names.typeOf(shown);
    if (known) return known;
    // A server may serve event types that it does not list.
    const [server, rival] = servers.filter((one) => shown.startsWith(`${one}__`));
    if (server !== undefined && rival === undefined) return { server, name: shown.slice(`${server}__`.length) };
    if (servers.length === 1 && this.servers.areAllKnown) return { server: servers[0]!, name: shown };
    throw failed?.error ?? notFound(shown);
  }
}

const notFound = (name: string): RpcError =>
  new RpcError(EVENT_NOT_FOUND, `No event type ${quoted(name)} is offered.`, { kind: 'event' });

/**
 * If an event were dropped, the cursor of the next would skip it. So the stream ends with the first that cannot be
 * delivered, and the client opens it again from its own cursor.
 */
function streamOptions(call: RelayedCall, renamed: (event: Fields) => Fields): RequestOptions {
  const { onNotification } = call.options;
  return {
    onNotification({ method, params }) {
      const { exchange } = call;
      const { isOpen, writer } = exchange;
      const isReading = writer.isOpen && !writer.isCongested && writer.hasRoomFor(params);
      if (isOpen && isReading && call.isShownToSession) return onNotification?.({ method, params: renamed(params) });
      exchange.fail(new RpcError(REFUSED, 'An event could not be delivered. Open the stream again from your cursor.'));
      call.origin.cancel('The client does not take its events.');
    },
  };
}

function isValidEventType({ description = '', delivery, inputSchema, payloadSchema, _meta = {} }: Fields): boolean {
  const hasModes =
    Array.isArray(delivery) && delivery.length > 0 && delivery.every((mode) => DELIVERY_MODES.includes(mode));
  return hasModes && typeof description === 'string' && [inputSchema, payloadSchema, _meta].every(isRecord);
}
