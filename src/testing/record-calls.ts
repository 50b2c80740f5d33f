import { closeSync, mkdirSync, openSync, statSync, writeFileSync, writeSync } from 'node:fs';
import { dirname } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import type { Interceptor } from '../contracts/calls.js';
import { type ErrorCode, PatchbayError } from '../contracts/errors.js';
import { HEADER_MISMATCH } from '../contracts/protocol.js';
import { withBigInts } from '../support/json/exact-json.js';
import { isRecord } from '../support/json/json.js';
import type { JsonFile } from '../support/lock-file/json-file.js';
import {
  keyOf,
  type RecordedCall,
  type RecordedError,
  readCalls,
  recordedForm,
  recordingAt,
  requireOrigin,
  valuesOf,
} from './recording.js';

/** Besides a server's error response, these say how a request that was sent has ended. */
const RECORDED_CODES: readonly ErrorCode[] = ['INVALID_RESULT', 'TIMEOUT', 'OUTCOME_UNKNOWN', 'TOO_LARGE'];
/** What follows the last call in the file. */
const ENDING = '\n  ]\n}\n';

/** By path. A test file that makes a recorder for each test gets one recording of them all. */
const writers = new Map<string, RecordingWriter>();

/**
 * Writes each request and its answer to a file for `replayCalls`, with placeholders for the configs' secrets and paths.
 * The first request of a process replaces an earlier recording. The file is complete whenever a request has ended.
 */
export function recordCalls(path: string | URL): Interceptor {
  const file = recordingAt(path);
  // Only a recording may be replaced.
  if (sizeOf(file)) readCalls(file);
  const writer = writers.get(file.path!) ?? new RecordingWriter(file);
  writers.set(file.path!, writer);
  const counts = new Map<string, number>();
  const recorder: Interceptor = async (request, next) => {
    const origin = requireOrigin(request);
    if (origin.isApp) return next();
    const key = keyOf(recordedForm(request, valuesOf(origin)));
    const repeat = counts.get(key);
    counts.set(key, (repeat ?? 0) + 1);
    const record = (outcome: Pick<RecordedCall, 'result' | 'error'>): void => {
      // Read again, since a server with secrets of its own may have been registered meanwhile.
      const values = valuesOf(origin);
      const { result, error } = withBigInts(outcome);
      const hidden = error
        ? { error: { ...error, message: values.hide(error.message), cause: values.hide(error.cause) } }
        : { result: values.hide(result) };
      writer.add({ ...recordedForm(request, values), repeat, ...hidden }, recorder);
    };
    const result = await next().catch((thrown: unknown) => {
      const error = recordable(thrown);
      if (error) record({ error });
      throw thrown;
    });
    record({ result });
    return result;
  };
  return recorder;
}

/** A failure to connect or an abort is no answer, and after a refusal of its headers a call is sent again. */
function recordable(error: unknown): RecordedError | undefined {
  if (!(error instanceof PatchbayError)) return undefined;
  const { code, message, cause } = error;
  if (RECORDED_CODES.includes(code)) return { code, message };
  if (code !== 'SERVER_ERROR' || !isRecord(cause) || typeof cause.code !== 'number') return undefined;
  const sent = { code: cause.code, message: String(cause.message), data: cause.data };
  return sent.code === HEADER_MISMATCH ? undefined : { code, message, cause: sent };
}

const sizeOf = ({ path }: JsonFile): number | undefined => statSync(path!, { throwIfNoEntry: false })?.size;

class RecordingWriter {
  #calls: RecordedCall[] = [];
  /** Where each request is in `#calls`, and whose it is. */
  readonly #places = new Map<string, { readonly index: number; readonly recorder: object }>();
  /** The file's size after the last write. */
  #bytes = -1;

  constructor(private readonly file: JsonFile) {}

  /** A request that an earlier recorder has made gets the new answer, since each replay begins with the first. */
  add(call: RecordedCall, recorder: object): void {
    const size = sizeOf(this.file);
    if (!size) {
      this.#calls = [];
      this.#places.clear();
    }
    const id = `${call.repeat ?? 0} ${keyOf(call)}`;
    const place = this.#places.get(id);
    const index = place && place.recorder !== recorder ? place.index : this.#calls.length;
    const earlier = this.#calls[index];
    this.#calls[index] = call;
    this.#places.set(id, { index, recorder });
    if (size !== this.#bytes || (earlier && !isDeepStrictEqual(earlier, call))) this.#writeAll();
    else if (!earlier) this.#append(call);
  }

  #writeAll(): void {
    const text = this.file.print({ calls: this.#calls });
    mkdirSync(dirname(this.file.path!), { recursive: true });
    writeFileSync(this.file.path!, text);
    this.#bytes = Buffer.byteLength(text);
  }

  /** Writes over the ending, so that a long recording does not take quadratic time. */
  #append(call: RecordedCall): void {
    const alone = this.file.print({ calls: [call] });
    const bytes = Buffer.from(`,${alone.slice(alone.indexOf('[') + 1)}`);
    const position = this.#bytes - ENDING.length;
    this.file.assertFits(position + bytes.length);
    const descriptor = openSync(this.file.path!, 'r+');
    try {
      this.#bytes = position + writeSync(descriptor, bytes, 0, bytes.length, position);
    } finally {
      closeSync(descriptor);
    }
  }
}
