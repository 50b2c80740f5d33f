import {
  type ConfirmationRequest,
  type DefinitionChange,
  oneLine,
  printable,
  stringifyExactly,
} from '../../src/plugin/index.js';

/** Starts every row of text that is not ours, so that none can pose as a question. */
const GUTTER = '  | ';
const INDENT = '  ';
const BRIEF = { rowsPerEntry: 4, rowsPerSection: 16 };
const WHOLE = { rowsPerEntry: Infinity, rowsPerSection: Infinity };

export interface Layout {
  readonly columns: number;
  /** Whether to leave nothing out, however long it is. */
  readonly isWhole: boolean;
}

/** Describes a call for a terminal. `isCut` says that something was left out, which the text then says too. */
export function describeCall(
  { server, originalName, toolName, tool, args }: ConfirmationRequest,
  changes: readonly DefinitionChange[],
  { columns, isWhole }: Layout,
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

  // What matters most comes last, next to the question, where it cannot have scrolled away.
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

/** Skips a long common start, so that a sentence added at the end of a description is what the user sees. */
function describeChange({ path, before, after }: DefinitionChange): string[] {
  const [was, now] = [json(before), json(after)];
  let common = 0;
  while (common < was.length && was[common] === now[common]) common++;
  const from = common > 60 ? was.lastIndexOf(' ', common - 20) + 1 || common - 20 : 0;
  const differing = (text: string): string => (from > 0 ? `...${text.slice(from)}` : text);
  return [`${oneLine(path)} was: ${differing(was)}`, `${oneLine(path)} now: ${differing(now)}`];
}

/** A row that the terminal wrapped would have no gutter, so anything beyond ASCII is given room for two cells. */
function wrap(text: string, width: number, mostRows: number): string[] {
  const rows: string[] = [];
  let row = '';
  let cells = 0;
  for (const character of text) {
    const needed = character <= '~' ? 1 : 2;
    if (cells + needed > width) {
      if (rows.push(row) >= mostRows) return rows;
      row = '';
      cells = 0;
    }
    row += character;
    cells += needed;
  }
  return [...rows, row];
}
