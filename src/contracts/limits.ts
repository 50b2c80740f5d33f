/** Limits on what a server may send. Exceeding one gives `TOO_LARGE`. */
export interface Limits {
  readonly maxMessageBytes: number;
  /** The JSON values and keys in one message, which decide how long it takes to parse. */
  readonly maxMessageValues: number;
  readonly maxListItems: number;
  readonly maxListPages: number;
  readonly maxSchemaDepth: number;
  /** How much of the end of a child's stderr is kept for error messages. */
  readonly stderrTailBytes: number;
}

export const DEFAULT_LIMITS: Limits = {
  maxMessageBytes: 128 * 1024 * 1024,
  maxMessageValues: Infinity,
  maxListItems: 50_000,
  maxListPages: 10_000,
  maxSchemaDepth: 128,
  stderrTailBytes: 8 * 1024,
};
