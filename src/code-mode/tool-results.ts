import type { CallToolResult, ContentBlock } from '@modelcontextprotocol/sdk/types.js';
import { printData } from '../support/json/deep-json.js';
import { isRecord } from '../support/json/json.js';
import { oneLine, truncate } from '../support/text/text.js';
import type { ProgramLimits } from './messages.js';

const MAX_MEDIA = 20;

/** The value that a tool call returns to the program. */
export function valueOf(result: CallToolResult): unknown {
  return result.structuredContent === undefined ? textOf(result) : result.structuredContent;
}

/** A result's text. Placeholders for media appear only if there is no text, because the program may parse the text. */
export function textOf(result: CallToolResult): string {
  const blocks = blocksOf(result);
  const texts = blocks.flatMap((block) => textIn(block) ?? []);
  if (texts.length > 0) return texts.join('\n');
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
  readonly kinds: readonly string[];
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
    const value = valueOf(result);
    const forms = typeof value === 'string' ? [value, printData(value).slice(1, -1)] : [printData(value)];
    const showable = forms.filter(({ length }) => length <= this.limits.maxOutputChars);
    const call = { path, kinds: blocks.map(kindOf), forms: showable, chars: printData(blocks).length };
    this.#calls.push(call);
    this.#kept.set(call, blocks);
    let [count, chars] = [0, 0];
    for (const kept of [...this.#kept.keys()].reverse()) {
      count += kept.kinds.length;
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
      const notes = blocks ? [] : call.kinds.map((kind) => `${kind} from ${call.path}. ${why}`);
      if (blocks) media.push(...blocks);
      for (const note of notes) leftOut.set(note, (leftOut.get(note) ?? 0) + 1);
    }
    const notes = [...leftOut].map(([note, count]) => `[Left out: ${count} × ${note}.]`);
    return { media: media as ContentBlock[], notes };
  }
}
