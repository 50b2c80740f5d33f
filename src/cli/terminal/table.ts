import { oneLine, truncate } from '../../support/text/text.js';
import type { Style, Terminal } from './terminal.js';

export interface Column<Row> {
  readonly title: string;
  readonly cell: (row: Row) => string | number | undefined;
  readonly style?: Style | ((row: Row) => Style | undefined);
}

const GAP = '  ';
/** One longer cell sticks out, and does not push the whole column aside. */
const WIDEST_COLUMN = 64;
const NARROWEST_LAST_COLUMN = 20;

/**
 * On a terminal, aligned columns under their titles, the last one cut to fit unless it is to be shown `whole`.
 * In a pipe, one line a row, with tabs between whole cells.
 */
export async function printTable<Row>(
  terminal: Terminal,
  rows: readonly Row[],
  columns: readonly Column<Row>[],
  last: 'cut' | 'whole' = 'cut',
): Promise<void> {
  if (rows.length === 0) return;
  const cells = rows.map((row) => columns.map(({ cell }) => oneLine(String(cell(row) ?? ''))));
  if (!terminal.isInteractive) return terminal.print(cells.map((line) => line.join('\t')).join('\n'));

  const { default: widthOf } = await import('string-width');
  const titles = columns.map(({ title }, index) => (cells.some((line) => line[index]) ? title.toUpperCase() : ''));
  const widths = titles
    .slice(0, -1)
    .map((title, index) => cells.reduce((most, line) => Math.max(most, widthOf(line[index] ?? '')), title.length))
    .map((width) => Math.min(width, WIDEST_COLUMN));
  const used = widths.reduce((sum, width) => sum + (width && width + GAP.length), 0);
  const room = Math.max(terminal.columns - used, NARROWEST_LAST_COLUMN);

  const cut = (text: string): string => {
    let length = room;
    while (widthOf(truncate(text, length)) > room) length--;
    return truncate(text, length);
  };
  const format = (line: string[], styleOf: (column: Column<Row>) => Style | undefined): string =>
    columns
      .map((column, index) => {
        const [text = '', width] = [line[index], widths[index]];
        if (width === undefined) return terminal.paint(styleOf(column), last === 'cut' ? cut(text) : text);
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
