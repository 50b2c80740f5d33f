// Wine lists no start times and reuses ids only by chance, so these rules are tested on lists that are written here.
import { describe, expect, it } from 'vitest';
import { livingMembers, parseTable } from '../../src/support/platform/windows/process-table.js';

const NOON = Date.UTC(2026, 6, 1, 12);

describe('a list of processes', () => {
  it.each([
    [
      'wmic',
      'CreationDate  ParentProcessId  ProcessId  \r\r\n20260701140001.500000+120  8  12  \r\r\n20260701070000.000000-300  4  8  \r\r\n',
    ],
    ['PowerShell', '134273808015000000 8 12\r\n134273808000000000 4 8\r\n'],
  ])('from %s is put in the order of starting, in any time zone', (_, output) => {
    const table = parseTable(`${output}                           0  4  \r\n`, []);
    expect(table).toEqual([
      { pid: 8, parent: 4, startedAt: NOON },
      { pid: 12, parent: 8, startedAt: NOON + 1500 },
    ]);
  });

  it("with no times leaves out what is older than the host, or than its parent's id", () => {
    const output = Buffer.from('Parent Id\n40 4 \n0 8 \n20 12 \n8 20 \n20 24 \n', 'utf16le').toString('latin1');
    expect(parseTable(output, [8]).map(({ pid }) => pid)).toEqual([20, 24]);
  });

  it.each(['', 'Access is denied.\r\n'])('%j is none', (output) => {
    expect(parseTable(output, [])).toBeUndefined();
  });
});

describe('a tree', () => {
  const tableOf = (rows) => rows.map(([pid, parent, startedAt]) => ({ pid, parent, startedAt }));
  const pidsOf = (rows, known) => livingMembers(tableOf(rows), known, 900).map(({ pid }) => pid);
  const running = { pid: 10, parent: 1, from: 100 };
  const exited = { pid: 10, from: 100, until: 200 };

  it('has all descendants, and no sibling', () => {
    expect(
      pidsOf(
        [
          [10, 1, 101],
          [11, 1, 102],
          [20, 10, 150],
          [21, 11, 160],
          [30, 20, 950],
        ],
        [running],
      ),
    ).toEqual([10, 20, 30]);
  });

  it('has the orphans of a child that has exited, and their children', () => {
    expect(
      pidsOf(
        [
          [20, 10, 150],
          [30, 20, 800],
        ],
        [exited],
      ),
    ).toEqual([20, 30]);
  });

  it("has no orphan of an earlier or a later owner of a member's id", () => {
    expect(
      pidsOf(
        [
          [19, 10, 50],
          [20, 10, 250],
        ],
        [exited],
      ),
    ).toEqual([]);
    expect(
      pidsOf(
        [
          [10, 1, 101],
          [29, 20, 120],
          [20, 10, 150],
        ],
        [running],
      ),
    ).toEqual([10, 20]);
  });

  it("has neither the next owner of a member's id nor that one's children", () => {
    expect(
      pidsOf(
        [
          [10, 1, 300],
          [20, 10, 310],
        ],
        [{ ...exited, parent: 1 }],
      ),
    ).toEqual([]);
    expect(
      pidsOf(
        [
          [10, 1],
          [20, 10],
        ],
        [exited],
      ),
    ).toEqual([]);
  });

  it('keeps a descendant that an earlier list has shown, after its parent has gone', () => {
    const earlier = livingMembers(
      tableOf([
        [10, 1, 101],
        [20, 10, 150],
        [30, 20, 160],
      ]),
      [running],
      170,
    );
    expect(pidsOf([[30, 20, 160]], [...earlier, exited])).toEqual([30]);
  });
});
