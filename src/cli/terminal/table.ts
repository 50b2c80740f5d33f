import { oneLine, quoted, truncate } from '../../support/text/text.js';
import { type Style, terminal } from './terminal.js';

export interface Column<Row> {
  readonly title: string;
  readonly cell: (row: Row) => string | number | undefined;
  readonly style?: Style | ((row: Row) => Style | undefined);
  /** For the last column: it is not cut to the width of the terminal. */
  readonly isWhole?: boolean;
}

const STATE_STYLES: Record<string, Style> = { ready: 'green', failed: 'red', disabled: 'dim' };

/** The columns of a table of servers, with `more` before the cause of a failure. */
export function serverColumns<Row extends { name: string; state: string; error?: string }>(
  ...more: Column<Row>[]
): Column<Row>[] {
  return [
    { title: 'server', cell: ({ name }) => name, style: 'bold' },
    { title: 'state', cell: ({ state }) => state, style: ({ state }) => STATE_STYLES[state] },
    ...more,
    { title: 'cause', cell: ({ name, error }) => error?.replace(`Server ${quoted(name)}: `, ''), isWhole: true },
  ];
}

const GAP = '  ';
/** A longer cell overflows its own row, and does not widen the column. */
const MAX_COLUMN_WIDTH = 64;
const MIN_LAST_COLUMN_WIDTH = 20;

/** Prints aligned columns with titles on a terminal, and tab-separated lines into a pipe. */
export async function printTable<Row>(
  rows: readonly Row[],
  columns: readonly Column<Row>[],
  noteIfEmpty?: string,
): Promise<void> {
  if (rows.length === 0) return noteIfEmpty ? terminal.note(noteIfEmpty) : undefined;
  const cells = rows.map((row) => columns.map(({ cell }) => oneLine(String(cell(row) ?? ''))));
  if (!terminal.isInteractive) return terminal.print(cells.map((line) => line.join('\t')).join('\n'));

  const { default: widthOf } = await import('string-width');
  const titles = columns.map(({ title }, index) => (cells.some((line) => line[index]) ? title.toUpperCase() : ''));
  const widths = titles
    .slice(0, -1)
    .map((title, index) => cells.reduce((most, line) => Math.max(most, widthOf(line[index] ?? '')), title.length))
    .map((width) => Math.min(width, MAX_COLUMN_WIDTH));
  const used = widths.reduce((sum, width) => sum + (width && width + GAP.length), 0);
  const room = Math.max((process.stdout.columns || 80) - used, MIN_LAST_COLUMN_WIDTH);

  const cut = (text: string): string => {
    let length = room;
    while (widthOf(truncate(text, length)) > room) length--;
    return truncate(text, length);
  };
  const format = (line: string[], styleOf: (column: Column<Row>) => Style | undefined): string =>
    columns
      .map((column, index) => {
        const [text = '', width] = [line[index], widths[index]];
        if (width === undefined) return terminal.paint(styleOf(column), column.isWhole ? text : cut(text));
        return width
          ? terminal.paint(styleOf(column), text) + ' '.repeat(Math.max(0, width - widthOf(text))) + GAP
          : '';
      })
      .join('')
      .trimEnd();
  const body = rows.map((row, index) =>
    format(cells[index] ?? [], ({ style }) => (typeof style === 'function' ? style(row) : style)),
  );
  terminal.print([format(titles, () => 'dim'), ...body].join('\n'));
}
