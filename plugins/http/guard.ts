import type { LookupAddress } from 'node:dns';
import { messageOf, PatchbayError, type TransportContext } from '../../src/plugin/index.js';
import { addressesOf } from './networks.js';

export type Guard = NonNullable<TransportContext['guard']>;
type Addresses = [LookupAddress, ...LookupAddress[]];

/** Resolves a URL's host once, and returns the addresses that the guard allows. Rejects if there are none. */
export async function allowedAddresses(url: URL, guard: Guard): Promise<Addresses> {
  const found = await addressesOf(url);
  const verdicts = await Promise.allSettled(found.map(async ({ address }) => guard(new URL(url), address)));
  const allowed = found.filter((_, index) => verdicts[index]?.status === 'fulfilled');
  if (allowed.length > 0) return allowed as Addresses;
  const cause: unknown = verdicts.find((verdict) => verdict.status === 'rejected')?.reason;
  if (isRefusal(cause)) throw cause;
  throw new PatchbayError('INVALID_CONFIG', `The guard does not allow ${url.origin}: ${messageOf(cause)}`, { cause });
}

/** Whether a guard or a setting stopped a request, so that a retry is useless. */
export function isRefusal(error: unknown): error is PatchbayError {
  return error instanceof PatchbayError && (error.code === 'INVALID_CONFIG' || error.code === 'DENIED');
}
