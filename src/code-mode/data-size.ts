// Estimates of the memory that data takes, made without copying it. A character counts as one byte.

import { weigh } from '../support/budget/weigh.js';

/** The least that either engine needs for one value, and for an object or array on top of that. */
const VALUE_BYTES = 8;
const CONTAINER_BYTES = 40;
const SLICE_CHARS = 65_536;

/** The least size of a value, so that nothing is refused that would fit. It stops counting once it is past `max`. */
export function sizeOf(root: unknown, max: number, text = ({ length }: string): number => length): number {
  return weigh(root, max, { value: VALUE_BYTES, container: CONTAINER_BYTES, key: 0, text });
}

/** The size of the value that parsing would make: `{}` takes many times the room of its text. */
export function sizeOfParsed(json: string): number {
  let size = json.length;
  let isInText = false;
  for (let index = 0; index < json.length; index++) {
    const char = json[index];
    if (char === '"') isInText = !isInText;
    else if (char === '\\') index++;
    else if (isInText) continue;
    else if (char === ',') size += VALUE_BYTES;
    else if (char === '{' || char === '[') size += CONTAINER_BYTES;
  }
  return size;
}

/** The length of a text in JSON, where one character may become six. */
export function escapedLength(text: string): number {
  let length = 0;
  for (let start = 0; start < text.length; start += SLICE_CHARS) {
    length += JSON.stringify(text.slice(start, start + SLICE_CHARS)).length - 2;
  }
  return length;
}
