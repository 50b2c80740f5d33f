/**
 * UTF-8 bytes as text, without a leading byte order mark unless `keepsBom` is set. Gives `undefined` for binary data and
 * for other encodings, which would otherwise be passed on as U+FFFD. A NUL counts as binary.
 */
export function decodeText(bytes: Uint8Array, keepsBom = false): string | undefined {
  try {
    return bytes.includes(0) ? undefined : new TextDecoder('utf-8', { fatal: true, ignoreBOM: keepsBom }).decode(bytes);
  } catch {
    return undefined;
  }
}
