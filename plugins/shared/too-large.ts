import { PatchbayError } from '../../src/plugin/index.js';

export function tooLarge(maxBytes: number): PatchbayError {
  const remedy = 'The request may have run. Ask for less, or raise "limits.maxMessageBytes".';
  return new PatchbayError('TOO_LARGE', `The server sent a message of more than ${maxBytes} bytes. ${remedy}`);
}
