import type { IncomingMessage, OutgoingHttpHeader, ServerResponse } from 'node:http';
import { Stream } from 'node:stream';
import type { ParsedBody } from './request.js';

/** Node's request, or a wrapper that has it in `raw`, as Fastify's does. */
export type HttpRequest = IncomingMessage | { readonly raw: IncomingMessage };
export type HttpResponse = ServerResponse | { readonly raw: ServerResponse };

interface FastifyReply {
  hijack?(): unknown;
  getHeaders?(): Record<string, OutgoingHttpHeader | undefined>;
}

export function rawOf<Raw extends object>(given: Raw | { readonly raw: Raw }): Raw {
  return 'raw' in given && given.raw instanceof Stream ? given.raw : (given as Raw);
}

/** Gives Node's response, with the headers that hooks have set on a wrapper, and tells the framework not to answer. */
export function takeOver(given: HttpResponse): ServerResponse {
  const response = rawOf(given);
  if (response === given) return response;
  const reply = given as FastifyReply;
  reply.hijack?.();
  for (const [name, value] of Object.entries(reply.getHeaders?.() ?? {})) {
    if (value !== undefined) response.setHeader(name, value);
  }
  return response;
}

/** `third` is the third argument of `handle`: the parsed body or, from Express, the function `next`. */
export function parsedBodyOf(given: HttpRequest, third: unknown): ParsedBody {
  return third === undefined || typeof third === 'function' ? (given as ParsedBody) : { body: third };
}
