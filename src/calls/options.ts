import type { RequestOptions } from '../contracts/calls.js';
import { REQUEST_RULES } from '../support/options/tables.js';
import { checkOptions } from '../support/options/check.js';
import { snapshot } from './snapshot.js';

const NO_OPTIONS: RequestOptions = {};

/** Every kind of request checks its options here. `meta` is copied, so that a later change to it changes nothing. */
export function requestOptions(options: RequestOptions | undefined | null, rules = REQUEST_RULES): RequestOptions {
  if (options === undefined || options === null) return NO_OPTIONS;
  checkOptions('This request', options, rules, 'INVALID_ARGUMENTS');
  return options.meta ? { ...options, meta: snapshot(options.meta, () => 'The members of "meta"') } : options;
}
