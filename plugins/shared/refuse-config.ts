import { PatchbayError } from '../../src/plugin/index.js';

export function refuseConfig(message: string): never {
  throw new PatchbayError('INVALID_CONFIG', message);
}
