import { Address } from '../http/address.js';
import { isSuccess, readText } from '../http/bodies.js';
import { excerptOf } from '../http/failures.js';
import { HttpPool, RequestCanceller } from '../http/http-pool.js';
import { isRecord, jsonOrNothing, onAbort, SecretSet } from '../../src/plugin/index.js';

/** Room for a vector of 16,000 dimensions. */
const MAX_BYTES_PER_TEXT = 512 * 1024;

interface EmbeddingEndpoint {
  readonly url: string | URL;
  readonly model: string;
  readonly apiKey?: string | undefined;
}

/** Calls an OpenAI-compatible embeddings endpoint. Proxy variables apply, as for any remote server. */
export async function requestEmbeddings(
  endpoint: EmbeddingEndpoint,
  texts: string[],
  signal?: AbortSignal,
): Promise<number[][]> {
  const key = endpoint.apiKey?.trim();
  const config = { url: embeddingsUrl(endpoint.url), headers: key ? { authorization: `Bearer ${key}` } : undefined };
  const secrets = new SecretSet(config);
  const address = new Address(config, secrets);
  const pool = new HttpPool(secrets);
  const canceller = new RequestCanceller();
  const stopWatching = onAbort(signal, () => canceller.stop());
  try {
    const response = await pool.request(address.url, {
      method: 'POST',
      headers: { ...(await address.headers()), 'content-type': 'application/json' },
      body: JSON.stringify({ model: endpoint.model, input: texts }),
      canceller,
      isRepeatable: true,
    });
    const body = await readText(response, texts.length * MAX_BYTES_PER_TEXT);
    const vectors = isSuccess(response) ? vectorsIn(jsonOrNothing(body)) : undefined;
    if (vectors) return vectors;
    const where = `${address.url.origin}${address.url.pathname}`;
    const { statusCode: status } = response;
    const message = `${where} answered ${status} with no embeddings: ${excerptOf(secrets.redact(body))}`;
    throw Object.assign(new Error(message), { status });
  } finally {
    stopWatching();
    pool.close();
  }
}

/** Accepts the origin, the API's base URL or the full URL. */
function embeddingsUrl(given: string | URL): string {
  const url = new URL(given);
  const base = url.pathname.replace(/\/+$/, '') || '/v1';
  url.pathname = base.endsWith('/embeddings') ? base : `${base}/embeddings`;
  return url.href;
}

/** Each item's `index` is the position of its text in the request. */
function vectorsIn(body: unknown): number[][] | undefined {
  const items: unknown = isRecord(body) && body.data;
  if (!Array.isArray(items) || !items.every((item) => isRecord(item) && Array.isArray(item.embedding))) return;
  return (items as { index?: number; embedding: number[] }[])
    .sort((a, b) => (a.index ?? 0) - (b.index ?? 0))
    .map(({ embedding }) => embedding);
}
