import { countValues, PatchbayError } from '../../src/plugin/index.js';

export const ignore = (): void => {};

export function refuseConfig(message: string): never {
  throw new PatchbayError('INVALID_CONFIG', message);
}

export function tooLarge(maxBytes: number): PatchbayError {
  const remedy = 'The request may have run. Ask for less, or raise "limits.maxMessageBytes".';
  return new PatchbayError('TOO_LARGE', `The server sent a message of more than ${maxBytes} bytes. ${remedy}`);
}

/** The error for a message that has too many values to be parsed, if it has. */
export function tooManyValuesIn(text: string, maxValues: number): PatchbayError | undefined {
  // No character counts as more than a few values.
  const hasTooMany = text.length * 10 > maxValues && countValues(text, maxValues) > maxValues;
  if (!hasTooMany) return undefined;
  const remedy = 'The request may have run. Ask for less, or raise "limits.maxMessageValues".';
  return new PatchbayError('TOO_LARGE', `The server sent a message of more than ${maxValues} JSON values. ${remedy}`);
}

export function tryOrNothing<T>(work: () => T): T | undefined {
  try {
    return work();
  } catch {
    return undefined;
  }
}
