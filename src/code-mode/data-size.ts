// Estimates of the memory that data takes, made without copying it. A character counts as one byte.

import { isContainer } from '../support/json/map-leaves.js';

/** The least that either engine needs for one value, and for an object or array on top of that. */
const VALUE_BYTES = 8;
const CONTAINER_BYTES = 40;
const SLICE_CHARS = 65_536;

/** The size of a value of any depth. It stops counting once it is past `max`. */
export function sizeOf(root: unknown, max: number, sizeOfText = (text: string): number => text.length): number {
  const unvisited: Record<string, unknown>[] = [];
  let size = 0;
  const count = (value: unknown): void => {
    size += VALUE_BYTES;
    if (typeof value === 'string') size += sizeOfText(value);
    if (!isContainer(value)) return;
    size += CONTAINER_BYTES;
    unvisited.push(value);
  };
  count(root);
  for (let parent; (parent = unvisited.pop()); ) {
    for (const key of Array.isArray(parent) ? parent.keys() : Object.keys(parent)) {
      if (typeof key === 'string') size += sizeOfText(key);
      count(parent[key]);
      if (size > max) return size;
    }
  }
  return size;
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
