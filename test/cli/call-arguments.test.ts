import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { checkArgumentNames } from '../../src/cli/arguments/argument-names.js';
import { cleaner, user } from './support.js';

function scene() {
  const { config, calls } = cleaner();
  return { ...user({ cleaner: config }), calls };
}

describe('an argument that the server does not list', () => {
  it.each([
    [['call', 'clean', 'dryrun=true'], undefined, /"dryrun". Did you mean "dry_run"/],
    [['call', 'clean', '--args', '{"simulate":true}'], undefined, /"simulate". It takes "dry_run"/],
    [['call', 'clean'], '{"jobs":[{"dryRun":true}]}', /"jobs\[0\].dryRun"/],
    [['call', 'clean', 'options.dryrun=true'], undefined, /"options.dryrun"/],
    [['call', 'open', 'dryrun=true'], undefined, /Did you mean "dry_run"/],
    [['call', 'none', 'dryrun=true'], undefined, /It takes none/],
    [['call', 'clean', '--args', '{"dry_run":true}', '--args', '{}'], undefined, /given twice/],
    [['prompt', 'plan', 'dryrun=yes'], undefined, /Did you mean "dry_run"/],
    [['prompt', 'plan', 'dry_run=yes', 'dry_run=no'], undefined, /given twice/],
  ])('stops %j', async (args, input, message) => {
    const { run, calls } = scene();
    expect(await run(args, { input })).toMatchObject({ code: 2, stderr: expect.stringMatching(message) });
    expect(calls()).toEqual([]);
  });

  it('is sent with --allow-unknown, or where the schema takes any name', async () => {
    const { run, calls } = scene();
    await run(['call', 'clean', 'dryrun=true', '--allow-unknown']);
    await run(['call', 'open', 'colour=red']);
    await run(['call', 'any', 'n=1']);
    expect(calls()).toEqual([{ dryrun: true }, { colour: 'red' }, { n: 1 }]);
  });

  it.each([
    { required: ['b'] },
    { anyOf: [{ properties: { b: {} } }] },
    { if: { required: ['a'] }, else: { properties: { b: {} } } },
    { dependentSchemas: { a: { properties: { b: {} } } } },
    { patternProperties: { '^b': {} } },
    { propertyNames: { pattern: '^[a-z]$' } },
    { $ref: '#anchor' },
  ])('is none that %j names', (more) => {
    const check = (schema) => () => checkArgumentNames('It', { b: 1 }, { properties: { a: {} }, ...schema });
    expect(check({})).toThrow('no parameter "b"');
    expect(check(more)).not.toThrow();
  });

  it('is none that an open branch of a union takes, or that a number tells from a listed one', () => {
    const listed = { properties: { label: {} } };
    const check = (schema) => () => checkArgumentNames('It', { label2: 1 }, schema);
    for (const branch of [{ type: 'object' }, {}, true]) expect(check({ anyOf: [listed, branch] })).not.toThrow();
    expect(check({ ...listed, patternProperties: { '^label': {} } })).not.toThrow();
    expect(check({ anyOf: [listed, { type: 'null' }] })).toThrow('no parameter');
    expect(check({ ...listed, anyOf: [{ required: ['label'] }] })).toThrow('no parameter');
  });
});

describe('stdin', () => {
  it('that is open and silent is a usage error, and --args - waits for it', async () => {
    const { start, calls } = scene();
    const waiting = start(['call', 'clean', '--args', '-']);
    expect(await start(['call', 'clean']).ended).toMatchObject({
      code: 2,
      stderr: expect.stringContaining('--args -'),
    });
    waiting.child.stdin.end('{"dry_run":true}');
    await waiting.ended;
    expect(calls()).toEqual([{ dry_run: true }]);
  });

  it('that is open and silent does not hold up pairs, or a tool with no parameters', async () => {
    const { start, calls } = scene();
    for (const args of [['clean', 'path=a'], ['none'], ['any']]) await start(['call', ...args]).ended;
    expect(calls()).toEqual([{ path: 'a' }, {}, {}]);
  });

  it('goes under the pairs, from a program or a file', async () => {
    const { cwd, run, inTerminal, calls } = scene();
    const input = '{"dry_run":true,"path":"x"}';
    await run(['call', 'clean', 'path=a'], { input });
    writeFileSync(join(cwd, 'args.json'), input);
    await inTerminal('patchbay call clean path=b < args.json; cat args.json | patchbay call any').exited;
    expect(calls()).toEqual(['a', 'b', 'x'].map((path) => ({ dry_run: true, path })));
  });

  it.runIf(process.platform === 'linux')('goes under the pairs from a pipe of its own, or stops the call', async () => {
    const { inTerminal, calls } = scene();
    const lines = ['{"dry_run":true}', '{"dryrun":true}', '{dry_run:true}'].map(
      (input) => `echo '${input}' | patchbay call clean path=a`,
    );
    await inTerminal(lines.join('; ')).exited;
    expect(calls()).toEqual([{ dry_run: true, path: 'a' }]);
  });

  it('that is not meant for the tool is reported', async () => {
    const { run, calls } = scene();
    const { stderr } = await run(['call', 'clean', 'path=a'], { input: '{"event":"saved"}' });
    expect([stderr, calls()]).toEqual([expect.stringContaining('Stdin was not read'), [{ path: 'a' }]]);
  });

  it.each(['cat paths | LOOP', 'LOOP < paths'])('of the loop %s is reported and left to it', async (line) => {
    const { cwd, inTerminal, calls } = scene();
    writeFileSync(join(cwd, 'paths'), 'a\nb\n');
    const { screen, exited } = inTerminal(line.replace('LOOP', 'while read p; do patchbay call clean path=$p; done'));
    await exited;
    expect([screen(), calls()]).toEqual([
      expect.stringContaining('Stdin was not read'),
      [{ path: 'a' }, { path: 'b' }],
    ]);
  });
});

it.each([false, true])("a long integer in a tool's schema keeps its digits (under up: %s)", async (isUp) => {
  const { run, up } = scene();
  if (isUp) await up();
  expect((await run(['tools', 'find', '--json'])).stdout).toContain('"default": 1234567890123456789,');
  expect((await run(['tools', 'find'])).stdout).toContain('id\t1234567890123456789\t1234567890123456789');
  expect((await run(['call', 'find', 'id=1234567890123456789'])).code).toBe(0);
  expect((await run(['call', 'find', 'id=1234567890123456788'])).code).toBe(1);
});
