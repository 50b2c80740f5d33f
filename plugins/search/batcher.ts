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
/** Enough to narrow a large batch down to one text and shorten it. */
const MAX_REFUSALS_IN_A_ROW = 16;

/** Embeds texts in batches of a size that the model takes, which it learns by halving those that are refused. */
export class Batcher {
  constructor(
    private readonly request: (texts: string[]) => Promise<Vectors>,
    private batchSize: number,
  ) {}

  /** Yields outcomes in the order of the texts. It throws on a failure that is not caused by them. */
  async *embed(texts: readonly string[]): AsyncGenerator<BatchOutcome> {
    let refusalsInARow = 0;
    const attempt = async (batch: string[]): Promise<BatchOutcome> => {
      try {
        const vectors = await this.request(batch);
        refusalsInARow = 0;
        return { vectors };
      } catch (refusal) {
        if (!mayBeAboutInput(refusal) || ++refusalsInARow > MAX_REFUSALS_IN_A_ROW) throw refusal;
        if (refusalsInARow === 1) await this.request([PROBE_TEXT]);
        return { refusal };
      }
    };
    for (let start = 0; start < texts.length; ) {
      const batch = texts.slice(start, start + this.batchSize);
      start += batch.length;
      yield* this.#embedOrSplit(batch, attempt);
    }
  }

  /** Returns whether every text was taken as it is. */
  async *#embedOrSplit(
    batch: string[],
    attempt: (batch: string[]) => Promise<BatchOutcome>,
  ): AsyncGenerator<BatchOutcome, boolean> {
    let outcome = batch.length <= this.batchSize ? await attempt(batch) : undefined;
    if (outcome && 'vectors' in outcome) {
      yield outcome;
      return true;
    }
    if (outcome && batch.length === 1) {
      let text = batch[0]!;
      while ('refusal' in outcome && isAboutSize(outcome.refusal) && text.length > MIN_SHORTENED_CHARS) {
        text = truncate(text, Math.floor(text.length / 2));
        outcome = await attempt([text]);
      }
      yield outcome;
      return false;
    }
    const half = Math.ceil(batch.length / 2);
    const isFirstTaken = yield* this.#embedOrSplit(batch.slice(0, half), attempt);
    const isSecondTaken = yield* this.#embedOrSplit(batch.slice(half), attempt);
    // If no one text was at fault, the batch was too large.
    if (isFirstTaken && isSecondTaken) this.batchSize = Math.min(this.batchSize, half);
    return isFirstTaken && isSecondTaken;
  }
}

/** OpenAI's SDK calls it `status`, and the AI SDK `statusCode`. */
const statusOf = (error: unknown): unknown => (isRecord(error) ? (error.status ?? error.statusCode) : undefined);

const isAboutSize = (error: unknown): boolean => statusOf(error) === 413 || ABOUT_SIZE.test(messageOf(error));

/** llama.cpp answers 500 to a text that is too long. */
const mayBeAboutInput = (error: unknown): boolean =>
  INPUT_STATUSES.has(statusOf(error)) || (statusOf(error) === 500 && isAboutSize(error));
