import type { CallToolResult, ContentBlock } from '@modelcontextprotocol/sdk/types.js';
import { printData } from '../support/json/deep-json.js';
import { isRecord } from '../support/json/json.js';
import { oneLine, truncate } from '../support/text/text.js';

const MAX_MEDIA = 20;

/** The value that a tool call returns to the program. */
export function valueOf(result: CallToolResult): unknown {
  return result.structuredContent === undefined ? textOf(result) : result.structuredContent;
}

/** A result's text. Placeholders for media appear only if there is no text, because the program may parse the text. */
export function textOf(result: CallToolResult): string {
  const blocks = blocksOf(result);
  const texts = blocks.flatMap((block) => textIn(block) ?? []);
  return (texts.length > 0 ? texts : blocks.map((block) => `[${kindOf(block)}, which a program cannot read]`)).join(
    '\n',
  );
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
  readonly kinds: readonly string[];
  /** The ways in which the call's value can appear in the program's printed output. */
  readonly forms: readonly string[];
  readonly chars: number;
  /** Emptied when later calls exceed the limits. */
  blocks: readonly unknown[];
}

/** Holds the media of a program's calls, and attaches them to its result if it returns or logs their call's value. */
export class ProgramMedia {
  readonly #calls: MediaOfCall[] = [];
  /** The calls from this index on still have their blocks, and the two totals are theirs. */
  #firstKept = 0;
  #keptBlocks = 0;
  #keptChars = 0;

  constructor(
    private readonly maxChars: number,
    private readonly maxOutputChars: number,
  ) {}

  add(path: string, result: CallToolResult): void {
    const blocks = blocksOf(result).filter((block) => textIn(block) === undefined);
    if (blocks.length === 0) return;
    const value = valueOf(result);
    const forms = typeof value === 'string' ? [value, printData(value).slice(1, -1)] : [printData(value)];
    const chars = printData(blocks).length;
    const showable = forms.filter(({ length }) => length <= this.maxOutputChars);
    this.#calls.push({ path, kinds: blocks.map(kindOf), forms: showable, chars, blocks });
    this.#keptBlocks += blocks.length;
    this.#keptChars += chars;
    while (this.#keptBlocks > MAX_MEDIA || this.#keptChars > this.maxChars) {
      const oldest = this.#calls[this.#firstKept++]!;
      this.#keptBlocks -= oldest.blocks.length;
      this.#keptChars -= oldest.chars;
      oldest.blocks = [];
    }
  }

  /** The media of the calls whose whole value is among `outputs`, and a note on the rest. */
  select(outputs: readonly unknown[]): { media: ContentBlock[]; notes: string[] } {
    const printed =
      this.#calls.length > 0 ? outputs.map((part) => (typeof part === 'string' ? part : printData(part))) : [];
    const media: unknown[] = [];
    const leftOut = new Map<string, number>();
    for (const { path, kinds, forms, blocks } of this.#calls) {
      const isShown = forms.some((form) => printed.some((output) => output.includes(form)));
      if (isShown && blocks.length > 0) {
        media.push(...blocks);
        continue;
      }
      const reason = isShown
        ? 'That is over the limit for one program'
        : "Return a call's whole result to see its media";
      for (const kind of kinds) {
        const note = `${kind} from ${path}. ${reason}`;
        leftOut.set(note, (leftOut.get(note) ?? 0) + 1);
      }
    }
    const notes = [...leftOut].map(([note, count]) => `[Left out: ${count} × ${note}.]`);
    return { media: media as ContentBlock[], notes };
  }
}
