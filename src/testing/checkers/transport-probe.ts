import type { Transport } from '@modelcontextprotocol/sdk/shared/transport.js';
import type { JSONRPCMessage, RequestId } from '@modelcontextprotocol/sdk/types.js';
import { messageOf } from '../../contracts/errors.js';
import { isRecord } from '../../support/json/json.js';
import { PACKAGE_INFO } from '../../support/mcp/package-info.js';
import { quoted } from '../../support/text/text.js';
import { asyncStep, demand, happensWithin, step } from './steps.js';

export type Message = Record<string, unknown>;

/** What became of a `send` that nobody waits for. */
export interface Sending {
  state: 'pending' | 'resolved' | 'rejected';
  error?: unknown;
}

export const answersIn = (messages: unknown[], id: unknown): Message[] =>
  messages.filter(isRecord).filter((message) => message.id === id && message.method === undefined);

/** Drives one transport as the host would, and records all that it reports. */
export class TransportProbe {
  readonly messages: unknown[] = [];
  closeCount = 0;
  lastError: unknown;

  constructor(
    readonly transport: Transport,
    readonly timeout: number,
  ) {
    const missing = (['start', 'send', 'close'] as const).find((name) => typeof transport?.[name] !== 'function');
    if (missing) throw new Error(`What create() returned has no ${missing}() method.`);
    transport.onmessage = (message) => this.messages.push(message);
    transport.onerror = (error) => (this.lastError = error);
    transport.onclose = () => this.closeCount++;
  }

  /** Starts the transport and does the handshake. */
  async open(): Promise<this> {
    await step('start()', this.timeout, () => this.transport.start());
    const params = { protocolVersion: '2025-11-25', capabilities: {}, clientInfo: PACKAGE_INFO };
    const { result, error } = await this.request(0, 'initialize', params);
    demand(isRecord(result), `The server refused "initialize": ${JSON.stringify(error)}`);
    const { protocolVersion, capabilities } = result;
    demand(
      typeof protocolVersion === 'string' && isRecord(capabilities),
      'The result of "initialize" arrived without its "protocolVersion" or "capabilities".',
    );
    this.transport.setProtocolVersion?.(protocolVersion);
    await this.send({ method: 'notifications/initialized' });
    return this;
  }

  send(message: Message): Promise<void> {
    return asyncStep('send()', this.timeout, () => this.#send(message));
  }

  /** Does not wait, since `send` may last until the response, or be expected to fail. */
  beginSend(message: Message): Sending {
    const sending: Sending = { state: 'pending' };
    (async () => this.#send(message))().then(
      () => (sending.state = 'resolved'),
      (error: unknown) => Object.assign(sending, { state: 'rejected', error }),
    );
    return sending;
  }

  async request(id: RequestId, method = 'ping', params = {}): Promise<Message> {
    await this.send({ id, method, params });
    return this.answerTo(id, method);
  }

  async answerTo(id: RequestId, method: string): Promise<Message> {
    await this.until(`the answer to "${method}" with the id ${typeof id === 'string' ? quoted(id) : id}`, () => {
      demand(this.messages.every(isRecord), 'onmessage must be given one parsed message at a time.');
      return this.answersTo(id).length > 0;
    });
    return this.answersTo(id)[0]!;
  }

  answersTo(id: RequestId): Message[] {
    return answersIn(this.messages, id);
  }

  close(): Promise<void> {
    return step('close()', this.timeout, () => this.transport.close());
  }

  async until(what: string, hasHappened: () => boolean | Promise<boolean>): Promise<void> {
    if (await happensWithin(this.timeout, hasHappened)) return;
    const reported = this.lastError ? ` onerror was given: ${messageOf(this.lastError)}` : '';
    throw new Error(`Waited ${this.timeout} ms for ${what}.${reported}`);
  }

  /** Sends a copy, so that a transport which changes its message cannot change what a rule expects. */
  #send(message: Message): Promise<void> {
    return this.transport.send({ jsonrpc: '2.0', ...structuredClone(message) } as JSONRPCMessage);
  }
}
