import { PatchbayError } from '../../src/plugin/index.js';

export const ignore = (): void => {};

export function refuseConfig(message: string): never {
  throw new PatchbayError('INVALID_CONFIG', message);
}

export function tooLarge(maxBytes: number): PatchbayError {
  const remedy = 'The request may have run. Ask for less, or raise "limits.maxMessageBytes".';
  return new PatchbayError('TOO_LARGE', `The server sent a message of more than ${maxBytes} bytes. ${remedy}`);
}

export function tryOrNothing<T>(work: () => T): T | undefined {
  try {
    return work();
  } catch {
    return undefined;
  }
}
