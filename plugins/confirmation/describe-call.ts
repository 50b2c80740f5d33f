import {
  type ConfirmationRequest,
  type DefinitionChange,
  oneLine,
  printable,
  stringifyExactly,
} from '../../src/plugin/index.js';

/** Prefixes every row of untrusted text, so that it cannot imitate the prompt. */
const GUTTER = '  | ';
const INDENT = '  ';
const BRIEF = { rowsPerEntry: 4, rowsPerSection: 16 };
const WHOLE = { rowsPerEntry: Infinity, rowsPerSection: Infinity };

interface PromptLayout {
  readonly columns: number;
  /** Whether to show everything, however long it is. */
  readonly isWhole: boolean;
}

/** Describes a call for a terminal. `isCut` is true if something was omitted; the text says so too. */
export function describeCall(
  { server, originalName, toolName, tool, args }: ConfirmationRequest,
  changes: readonly DefinitionChange[],
  { columns, isWhole }: PromptLayout,
): { text: string; isCut: boolean } {
  const { rowsPerEntry, rowsPerSection } = isWhole ? WHOLE : BRIEF;
  const width = Math.max(columns - GUTTER.length - 1, 8);
  let isCut = false;
  const omission = (count: number, unit: string): string => {
    isCut = true;
    return `${INDENT}(${count.toLocaleString('en')} more ${unit} not shown)`;
  };

  function section(heading: string, entries: readonly string[]): string[] {
    const rows: string[] = [];
    for (const [index, entry] of entries.entries()) {
      if (rows.length >= rowsPerSection) return [heading, ...rows, omission(entries.length - index, 'entries')];
      let shown = 0;
      for (const row of wrap(entry, width, rowsPerEntry)) {
        rows.push(GUTTER + row);
        shown += row.length;
      }
      if (shown < entry.length) rows.push(omission(entry.length - shown, 'characters'));
    }
    return rows.length === 0 ? [] : [heading, ...rows];
  }

  // The most important section comes last, next to the prompt, where it cannot have scrolled away.
  const rows = [
    section('The server describes the tool:', tool.description ? [oneLine(tool.description)] : []),
    section('The tool has CHANGED since you chose "always":', changes.flatMap(describeChange)),
    section(
      'Arguments:',
      Object.entries(args).map(([name, value]) => `${json(name)}: ${json(value)}`),
    ),
    section('Call:', [
      `server ${json(server)}, tool ${json(originalName)}${toolName === originalName ? '' : ` (as ${json(toolName)})`}`,
    ]),
  ];
  return { text: `\nA tool call needs your approval.\n${rows.flat().join('\n')}\n`, isCut };
}

function json(value: unknown): string {
  return value === undefined ? '(none)' : printable(stringifyExactly(value));
}

/** Skips a long common prefix, so that a sentence appended to a description is visible. */
function describeChange({ path, before, after }: DefinitionChange): string[] {
  const [was, now] = [json(before), json(after)];
  let common = 0;
  while (common < was.length && was[common] === now[common]) common++;
  const from = common > 60 ? was.lastIndexOf(' ', common - 20) + 1 || common - 20 : 0;
  const differing = (text: string): string => (from > 0 ? `...${text.slice(from)}` : text);
  return [`${oneLine(path)} was: ${differing(was)}`, `${oneLine(path)} now: ${differing(now)}`];
}

/** A row wrapped by the terminal would have no gutter, so each non-ASCII character is assumed to be two cells wide. */
function wrap(text: string, width: number, maxRows: number): string[] {
  const rows: string[] = [];
  let row = '';
  let cells = 0;
  for (const character of text) {
    const needed = character <= '~' ? 1 : 2;
    if (cells + needed > width) {
      if (rows.push(row) >= maxRows) return rows;
      row = '';
      cells = 0;
    }
    row += character;
    cells += needed;
  }
  return [...rows, row];
}
