import { createHmac, randomUUID } from 'node:crypto';
import { PatchbayError } from '../contracts/errors.js';
import type { AgentTool } from '../index.js';
import { keepText, keptText, type Owner } from '../support/storage/kept-texts.js';

export const READER_NAME = 'read_mcp_result';
/** Characters of each page that are reserved for the note at its end. */
const MARKER_CHARS = 200;
const PROCESS_SALT = randomUUID();

/** Stores results that are too long for a model, and serves them one page at a time. */
export class ResultPages {
  readonly reader: AgentTool = {
    name: READER_NAME,
    description: 'Read more of a tool result that was cut short.',
    inputSchema: {
      type: 'object',
      properties: { result_id: { type: 'string' }, offset: { type: 'integer', description: 'In characters.' } },
      required: ['result_id', 'offset'],
    },
    execute: async (args) => ({ content: [{ type: 'text', text: await this.#read(args?.result_id, args?.offset) }] }),
  };

  constructor(
    readonly maxChars: number,
    private readonly owner: Owner,
  ) {}

  /**
   * The id is a hash of the text, so that a result which a framework renders twice is stored once and has the same id.
   * It is salted, so that another user of the same manager cannot confirm a guess at the text by asking for its id.
   */
  add(text: string, salt: string = PROCESS_SALT): string {
    const id = createHmac('sha256', salt).update(text).digest('hex').slice(0, 12);
    keepText(this.owner, id, text);
    return this.#page(id, text, 0);
  }

  async #read(id: unknown, offset: unknown): Promise<string> {
    const text = typeof id === 'string' ? await keptText(this.owner, id) : undefined;
    if (text === undefined) {
      throw new PatchbayError(
        'NOT_FOUND',
        'No result is kept under that "result_id". Old ones are dropped: call the tool again if that is safe.',
      );
    }
    const start = Number(offset);
    if (!Number.isInteger(start) || start < 0 || start >= text.length) {
      throw new PatchbayError('INVALID_ARGUMENTS', `"offset" must be a whole number from 0 to ${text.length - 1}.`);
    }
    return this.#page(String(id), text, start);
  }

  #page(id: string, text: string, start: number): string {
    const slice = text.slice(start, start + this.maxChars - MARKER_CHARS).replace(/(?<=.)[\ud800-\udbff]$/s, '');
    // A copy, because V8's slice would keep the whole text in memory for as long as the conversation holds the page.
    const page = Buffer.from(slice).toString();
    const end = start + page.length;
    const next =
      end < text.length
        ? `For more, call ${READER_NAME} with ${JSON.stringify({ result_id: id, offset: end })}.`
        : 'This is the end.';
    return `${page}\n[Showing characters ${start} to ${end} of ${text.length}. ${next}]`;
  }
}
