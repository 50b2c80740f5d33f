import { isRecord, messageOf, truncate } from '../../src/plugin/index.js';

type Vectors = readonly ArrayLike<number>[];

/** The vectors of the next texts, or the error with which the next text was refused. */
type BatchOutcome = { readonly vectors: Vectors } | { readonly refusal: unknown };

/** Hugging Face's server refuses too many texts or tokens with 413 or 422, and most others with 400. */
const INPUT_STATUSES = new Set<unknown>([400, 413, 422]);
const ABOUT_SIZE = /too (large|long)|length|tokens|batch size/i;
/** Any model takes this text. If it is refused, the fault is in the key or the model's name, and splitting cannot help. */
const PROBE_TEXT = 'test';
const MIN_SHORTENED_CHARS = 100;
/** In one run. Enough to narrow a few large batches down to one text each. */
const MAX_REFUSALS = 32;
/** A refusal may come from a passing fault, so what it teaches holds only this long. */
export const REFUSAL_MS = 10 * 60_000;

/** The state of one call of `embed`. */
interface Run {
  refusals: number;
  largestTaken: number;
}

/** Embeds texts in batches of a size that the model takes, which it learns by halving those that are refused. */
export class Batcher {
  #shrunk = { size: 0, until: 0 };

  constructor(
    private readonly request: (texts: string[]) => Promise<Vectors>,
    private readonly maxBatchSize: number,
  ) {}

  get #batchSize(): number {
    return Date.now() < this.#shrunk.until ? this.#shrunk.size : this.maxBatchSize;
  }

  /**
   * Yields outcomes in the order of the texts, and stops early after too many refused requests. It throws on a failure
   * that is not caused by the texts, and the refusals that it has yielded then mean nothing.
   */
  async *embed(texts: readonly string[]): AsyncGenerator<BatchOutcome> {
    const run = { refusals: 0, largestTaken: 0 };
    let isAnyRefused = false;
    for (let start = 0; start < texts.length && run.refusals < MAX_REFUSALS; ) {
      const batch = texts.slice(start, start + this.#batchSize);
      start += batch.length;
      if (!(yield* this.#embedOrSplit(batch, run))) isAnyRefused = true;
    }
    // The endpoint may have begun to refuse everything since the first probe.
    if (isAnyRefused) await this.request([PROBE_TEXT]);
  }

  async #attempt(batch: string[], run: Run): Promise<BatchOutcome> {
    try {
      const vectors = await this.request(batch);
      run.largestTaken = Math.max(run.largestTaken, batch.length);
      return { vectors };
    } catch (refusal) {
      if (!mayBeAboutInput(refusal)) throw refusal;
      if (++run.refusals === 1) await this.request([PROBE_TEXT]);
      return { refusal };
    }
  }

  /** Returns whether every text was taken as it is. */
  async *#embedOrSplit(batch: string[], run: Run): AsyncGenerator<BatchOutcome, boolean> {
    if (run.refusals >= MAX_REFUSALS) return false;
    let outcome = batch.length <= this.#batchSize ? await this.#attempt(batch, run) : undefined;
    if (outcome && 'vectors' in outcome) {
      yield outcome;
      return true;
    }
    if (outcome && batch.length === 1) {
      let text = batch[0]!;
      while ('refusal' in outcome && isAboutSize(outcome.refusal) && text.length > MIN_SHORTENED_CHARS) {
        text = truncate(text, Math.floor(text.length / 2));
        outcome = await this.#attempt([text], run);
      }
      yield outcome;
      return false;
    }
    const half = Math.ceil(batch.length / 2);
    const isFirstTaken = yield* this.#embedOrSplit(batch.slice(0, half), run);
    const isSecondTaken = yield* this.#embedOrSplit(batch.slice(half), run);
    // If no one text was at fault, the batch was too large, unless one as large was taken.
    const isTooLarge = isFirstTaken && isSecondTaken && batch.length > run.largestTaken;
    if (isTooLarge && half < this.#batchSize) this.#shrunk = { size: half, until: Date.now() + REFUSAL_MS };
    return isFirstTaken && isSecondTaken;
  }
}

/** OpenAI's SDK calls it `status`, and the AI SDK `statusCode`. */
const statusOf = (error: unknown): unknown => (isRecord(error) ? (error.status ?? error.statusCode) : undefined);

const isAboutSize = (error: unknown): boolean => statusOf(error) === 413 || ABOUT_SIZE.test(messageOf(error));

/** llama.cpp answers 500 to a text that is too long. */
const mayBeAboutInput = (error: unknown): boolean =>
  INPUT_STATUSES.has(statusOf(error)) || (statusOf(error) === 500 && isAboutSize(error));
