import { setTimeout as sleep } from 'node:timers/promises';
import type { Transport } from '@modelcontextprotocol/sdk/shared/transport.js';
import type { JSONRPCMessage, RequestId } from '@modelcontextprotocol/sdk/types.js';
import { messageOf } from '../contracts/errors.js';
import { isRecord } from '../support/json/json.js';
import { quoted } from '../support/text/text.js';
import { PACKAGE_INFO } from '../support/mcp/package-info.js';
import { settledWithin } from '../support/async/waiting.js';

const POLL_MS = 5;

/** Awaits one of the transport's methods, and names it in the error if it fails or hangs. */
export async function step<T>(name: string, timeout: number, work: () => T | Promise<T>): Promise<T> {
  let isSettled = false;
  const result = (async () => work())().finally(() => (isSettled = true));
  await settledWithin(result, timeout);
  if (!isSettled) throw new Error(`${name} did not finish within ${timeout} ms.`);
  return result.catch((cause: unknown) => {
    throw new Error(`${name} failed: ${messageOf(cause)}`, { cause });
  });
}

/** Drives one transport as the host would, and records all that it reports. */
export class Probe {
  readonly messages: unknown[] = [];
  closeCount = 0;
  #lastError: unknown;

  constructor(
    readonly transport: Transport,
    readonly timeout: number,
  ) {
    const missing = (['start', 'send', 'close'] as const).find((name) => typeof transport?.[name] !== 'function');
    if (missing) throw new Error(`What create() returned has no ${missing}() method.`);
    transport.onmessage = (message) => this.messages.push(message);
    transport.onerror = (error) => (this.#lastError = error);
    transport.onclose = () => this.closeCount++;
  }

  async greet(): Promise<void> {
    await step('start()', this.timeout, () => this.transport.start());
    const params = { protocolVersion: '2025-11-25', capabilities: {}, clientInfo: PACKAGE_INFO };
    const { result, error } = await this.request(0, 'initialize', params);
    if (!isRecord(result)) throw new Error(`The server refused "initialize": ${JSON.stringify(error)}`);
    this.transport.setProtocolVersion?.(String(result.protocolVersion));
    await this.send({ jsonrpc: '2.0', method: 'notifications/initialized' });
  }

  send(message: JSONRPCMessage): Promise<void> {
    return step('send()', this.timeout, () => {
      const sending: unknown = this.transport.send(message);
      if (!isRecord(sending) || typeof sending.then !== 'function') throw new Error('it must return a promise.');
      return sending as unknown as Promise<void>;
    });
  }

  async request(id: RequestId, method = 'ping', params = {}): Promise<Record<string, unknown>> {
    await this.send({ jsonrpc: '2.0', id, method, params });
    await this.until(`the answer to "${method}" with the id ${quoted(String(id))}`, () => {
      if (!this.messages.every(isRecord)) throw new Error('onmessage must be given one parsed message at a time.');
      return this.answersTo(id).length > 0;
    });
    return this.answersTo(id)[0]!;
  }

  answersTo(id: RequestId): Record<string, unknown>[] {
    return this.messages.filter(isRecord).filter((message) => message.id === id && message.method === undefined);
  }

  close(): Promise<void> {
    return step('close()', this.timeout, () => this.transport.close());
  }

  async until(what: string, hasHappened: () => boolean, ms = this.timeout): Promise<void> {
    const deadline = performance.now() + ms;
    while (!hasHappened()) {
      const reported = this.#lastError ? ` onerror was given: ${messageOf(this.#lastError)}` : '';
      if (performance.now() > deadline) throw new Error(`Waited ${ms} ms for ${what}.${reported}`);
      await sleep(POLL_MS);
    }
  }
}
