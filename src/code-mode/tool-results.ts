import type { CallToolResult, ContentBlock } from '@modelcontextprotocol/sdk/types.js';
import { printData } from '../support/json/deep-json.js';
import { isRecord } from '../support/json/json.js';
import { oneLine, truncate } from '../support/text/text.js';
import { sizeOf } from './data-size.js';
import type { ProgramLimits } from './messages.js';

const MAX_MEDIA = 20;
/** `sizeOf` counts no more than this for each character that a value prints as. */
const MAX_BYTES_PER_CHAR = 24;

/** The value that a tool call returns to the program. */
export function valueOf(result: CallToolResult): unknown {
  return result.structuredContent === undefined ? textOf(result) : result.structuredContent;
}

/** A result's text. Placeholders for media appear only if there is no text, because the program may parse the text. */
export function textOf(result: CallToolResult): string {
  const blocks = blocksOf(result);
  const texts = blocks.flatMap((block) => textIn(block) ?? []);
  // Unlike `join`, this copies nothing until the text is read, so one that is too large can be refused by its length.
  if (texts.length > 0) return texts.reduce((all, text) => `${all}\n${text}`);
  return blocks.map((block) => `[${kindOf(block)}, which a program cannot read]`).join('\n');
}

/** An `isError` result is not validated, so its content may be anything. */
const blocksOf = ({ content }: CallToolResult): unknown[] => [content ?? []].flat();
const kindOf = (block: unknown): string => oneLine(truncate(isRecord(block) ? String(block.type) : 'content', 40));

function textIn(block: unknown): string | undefined {
  if (!isRecord(block)) return typeof block === 'string' ? block : undefined;
  const { type, text, uri, resource } = block;
  const found = type === 'resource' && isRecord(resource) ? resource.text : type === 'resource_link' ? uri : text;
  return typeof found === 'string' ? found : undefined;
}

interface MediaOfCall {
  /** The tool, as `pathOf` writes it. */
  readonly path: string;
  /** How many blocks it has of each kind. */
  readonly kinds: ReadonlyMap<string, number>;
  /** The ways in which the call's value can appear in the program's printed output. */
  readonly forms: readonly string[];
  readonly chars: number;
}

/** Holds the media of a program's calls, and attaches them to its result if it returns or logs their call's value. */
export class ProgramMedia {
  readonly #calls: MediaOfCall[] = [];
  /** The blocks of the latest calls, as far as the limits allow. */
  readonly #kept = new Map<MediaOfCall, unknown[]>();

  constructor(private readonly limits: ProgramLimits) {}

  add(path: string, result: CallToolResult): void {
    const blocks = blocksOf(result).filter((block) => textIn(block) === undefined);
    if (blocks.length === 0) return;
    const kinds = new Map<string, number>();
    for (const kind of blocks.map(kindOf)) kinds.set(kind, (kinds.get(kind) ?? 0) + 1);
    const call = { path, kinds, forms: this.#formsOf(valueOf(result)), chars: sizeOf(blocks, this.limits.memoryBytes) };
    this.#calls.push(call);
    this.#kept.set(call, blocks);
    let [count, chars] = [0, 0];
    for (const [kept, { length }] of [...this.#kept].reverse()) {
      count += length;
      chars += kept.chars;
      if (count > MAX_MEDIA || chars > this.limits.memoryBytes) this.#kept.delete(kept);
    }
  }

  /** The media of the calls whose whole value is among `outputs`, and a note on the rest. */
  select(outputs: readonly unknown[]): { media: ContentBlock[]; notes: string[] } {
    const printed =
      this.#calls.length > 0 ? outputs.map((part) => (typeof part === 'string' ? part : printData(part))) : [];
    const media: unknown[] = [];
    const leftOut = new Map<string, number>();
    for (const call of this.#calls) {
      const isShown = call.forms.some((form) => printed.some((output) => output.includes(form)));
      const blocks = isShown && this.#kept.get(call);
      const why = isShown ? 'That is over the limit for one program' : "Return a call's whole result to see its media";
      if (blocks) media.push(...blocks);
      for (const [kind, count] of blocks ? [] : call.kinds) {
        const note = `${kind} from ${call.path}. ${why}`;
        leftOut.set(note, (leftOut.get(note) ?? 0) + count);
      }
    }
    const notes = [...leftOut].map(([note, count]) => `[Left out: ${count} × ${note}.]`);
    return { media: media as ContentBlock[], notes };
  }

  /** A value that is too long for the output has no forms, and is not printed to find that out. */
  #formsOf(value: unknown): string[] {
    const { maxOutputChars } = this.limits;
    const maxSize = Math.min(maxOutputChars * MAX_BYTES_PER_CHAR, this.limits.memoryBytes);
    if (sizeOf(value, maxSize) > maxSize) return [];
    const forms = typeof value === 'string' ? [value, printData(value).slice(1, -1)] : [printData(value)];
    return forms.filter(({ length }) => length <= maxOutputChars);
  }
}
