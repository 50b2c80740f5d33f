import fc from 'fast-check';
import { DEFAULT_SYNONYMS, EmbeddingSearch, KeywordSearch } from 'mcp-patchbay';
import { describe, expect, test } from 'vitest';
import { described, localServer, managerOf, namesOf } from './support.js';

const office = () => [
  localServer('disk', [
    ...described({
      read_file: 'Return the contents of a file.',
      read_file_lines: 'Read a file: read file lines, and read file ranges from any file.',
      deleteFolder: 'Removes it for good.',
      parseHTTPHeaders: '',
      about: 'Version and licence.',
    }),
    { name: 'pack', inputSchema: { type: 'object', properties: { format: { enum: ['gzip', 'brotli'] } } } },
  ]),
  localServer(
    'home',
    described({
      turn_on: 'Switch a lamp.',
      turn_off: 'Switch a lamp.',
      tianqi: '查询城市的天气预报',
      brew: '冲泡绿茶',
      send_email: 'Deliver a message to a café or résumé inbox.',
      airqualityindex: 'Pollution near you.',
      honyaku: 'テキストをほんやくする',
    }),
  ),
];

describe('the default search', () => {
  test.each([
    ['camelCase', 'delete the folder', 'deleteFolder'],
    ['an acronym in a name', 'http headers', 'parseHTTPHeaders'],
    ['snake_case against camelCase', 'sendEmail now', 'send_email'],
    ['inflections', 'delivering messages', 'send_email'],
    ['synonyms', 'erase directory', 'deleteFolder'],
    ['words that were run together', 'quality', 'airqualityindex'],
    ['missing accents', 'resume', 'send_email'],
    ['full-width letters', 'ｅｍａｉｌ', 'send_email'],
    ['a small word that decides', 'turn the lamp off', 'turn_off'],
    ["a parameter's values", 'brotli', 'pack'],
    ['Chinese', '明天的预报', 'tianqi'],
    ['one Chinese character', '茶', 'brew'],
    ['Chinese from English', 'weather in a city', 'tianqi'],
    ['English from Chinese', '帮我发送邮件', 'send_email'],
    ['Japanese', 'ほんやく', 'honyaku'],
    ['a path as an argument', 'contents of /home/lamp/switch/turn.txt', 'read_file'],
  ])('handles %s', async (_, query, expected) => {
    const manager = await managerOf(office());
    expect(namesOf(await manager.searchTools(query))[0]).toBe(expected);
  });

  test.each(['read_file', ' `read_file` ', 'readFile', 'Read file', 'disk.read_file'])(
    'puts the tool named by %j first, and only it scores 1',
    async (query) => {
      const [first, second] = await (await managerOf(office())).searchTools(query);
      expect(first).toMatchObject({ tool: { name: 'read_file' }, score: 1 });
      expect(second.score).toBeLessThan(0.995);
    },
  );

  test('finds a tool whose name is a stop word, and prefers the spelling that was typed', async () => {
    const manager = await managerOf([...office(), localServer('b', described({ read_file: '', readFile: '' }))]);
    expect(namesOf(await manager.searchTools('about'))).toEqual(['about']);
    expect(namesOf(await manager.searchTools('read_file', { limit: 3 }))).toEqual([
      'read_file',
      'b__read_file',
      'readFile',
    ]);
    expect(namesOf(await manager.searchTools('b__read_file'))[0]).toBe('b__read_file');
  });

  test('scores the match, not the rank', async () => {
    const manager = await managerOf(office());
    const best = async (query) => (await manager.searchTools(query))[0].score;
    expect(await best('send an email message')).toBeGreaterThan(0.8);
    expect(await best('cheap submarine insurance with a lamp')).toBeLessThan(0.25);
    for (const query of ['zzyzx', '', ' ', '???', 'the of']) expect(await manager.searchTools(query)).toEqual([]);
  });

  test('takes a limit and a server', async () => {
    const manager = await managerOf(office());
    expect(await manager.searchTools('file lamp', { limit: 3 })).toHaveLength(3);
    expect(await manager.searchTools('file lamp', { limit: 0 })).toEqual([]);
    expect(namesOf(await manager.searchTools('file lamp', { server: 'home' }))).toEqual(['turn_off', 'turn_on']);
    expect(await manager.searchTools('read_file', { server: 'home' })).toEqual([]);
  });

  test('follows tools as they come, change and go', async () => {
    const [disk, home] = office();
    const manager = await managerOf([disk, home]);
    expect(await manager.searchTools('kettle')).toEqual([]);
    home.tools = described({ brew: 'Boil the kettle.', descale: 'Clean a kettle thoroughly with vinegar.' });
    await manager.updateTools('home');
    expect(namesOf(await manager.searchTools('kettle'))).toEqual(['brew', 'descale']);
    expect(await manager.searchTools('绿茶 lamp quality')).toEqual([]);
    await manager.removeClient('home');
    expect(await manager.searchTools('brew')).toEqual([]);
  });

  test('copes with a megabyte of one letter, and with names that objects inherit', async () => {
    const blob = 'y'.repeat(1_000_000);
    const manager = await managerOf([localServer('s', described({ big: `${blob} needle`, other: 'constructor' }))]);
    expect(namesOf(await manager.searchTools(`${'/a'.repeat(100_000)} needle ${blob}`))).toEqual(['big']);
    expect(namesOf(await manager.searchTools('constructor __proto__'))).toEqual(['other']);
  });
});

describe.each([
  ['KeywordSearch', (options) => new KeywordSearch(options)],
  [
    'EmbeddingSearch',
    (options) => new EmbeddingSearch({ model: 'm', embed: (texts) => texts.map(() => [0]), ...options }),
  ],
])("%s's vocabulary", (_, searchWith) => {
  const found = async (options, query) =>
    namesOf(await (await managerOf(office(), { search: searchWith(options) })).searchTools(query));

  test('can be replaced or extended', async () => {
    const synonyms = [['Lights', 'lamp']];
    expect(await found({ synonyms }, 'light')).toEqual(['turn_off', 'turn_on']);
    expect(await found({ synonyms }, 'erase')).toEqual([]);
    expect(await found({ synonyms: [...DEFAULT_SYNONYMS, ...synonyms] }, 'erase')).toEqual(['deleteFolder']);
    const glossary = { 'green tea': ['绿茶'], 'delete folder': ['aufräumen'] };
    expect(await found({ glossary }, 'tea')).toEqual(['brew']);
    expect(await found({ glossary }, 'Aufräumen')).toEqual(['deleteFolder']);
    expect(await found({ glossary }, 'weather')).toEqual([]);
    expect(await found({}, 'weather')).toEqual(['tianqi']);
  });

  test.each([
    [{ synonyms: ['a', 'b'] }, /"synonyms" must be a list of lists/],
    [{ synonyms: [['pr', 'pull request']] }, /"pull request", which is read as several words/],
    [{ glossary: { tea: '茶' } }, /"glossary" must be/],
  ])('cannot be %j', (options, message) => {
    expect(() => searchWith(options)).toThrow(message);
  });
});

test('other work goes on while a large catalogue is indexed, and a change meanwhile is not lost', async () => {
  const many = Array.from({ length: 3000 }, (_, n) => ({ name: `tool${n}`, description: `Does thing ${n}.` }));
  let reads = 0;
  const search = {
    createIndex() {
      const index = new KeywordSearch().createIndex();
      // The index reads each tool's title once, as it takes the tool in.
      const counted = (tool) => Object.defineProperty({ ...tool }, 'title', { get: () => `T${++reads}` });
      return {
        update: (change) => index.update({ ...change, added: change.added.map(counted) }),
        ready: () => index.ready(),
        search: (...query) => index.search(...query),
      };
    },
  };
  const manager = await managerOf([localServer('s', many), localServer('late', described({ needle: '' }))], { search });
  const searching = manager.searchTools('needle');
  while (reads === 0) await new Promise(setImmediate);
  expect(reads).toBeLessThan(many.length);
  await manager.removeClient('late');
  await searching;
  expect(await manager.searchTools('needle')).toEqual([]);
  expect(namesOf(await manager.searchTools('thing 2999', { limit: 1 }))).toEqual(['tool2999']);
});

describe('a keyword index', () => {
  const change = (server, lists) => ({ server, added: [], removed: [], updated: [], ...lists });
  const toolOf = (server, name, description) => ({ name, originalName: name, server, description, inputSchema: {} });

  test("does not read another server's tools again when one changes", () => {
    let reads = 0;
    const watched = Object.defineProperty(toolOf('a', 'one'), 'description', { get: () => `apple ${++reads}` });
    const index = new KeywordSearch().createIndex();
    index.update(change('a', { added: [watched] }));
    index.update(change('b', { added: [toolOf('b', 'two', 'apple')] }));
    expect(index.search('apple', { limit: 5 })).toHaveLength(2);
    expect(reads).toBe(1);
  });

  test('after any changes, answers as one built afresh, with scores that fall from at most 1', () => {
    const word = fc.constantFrom('read', 'fetch', 'file', 'filesystem', 'system', '天气', '绿茶', '茶', 'mail', 'the');
    const text = fc.array(word, { maxLength: 5 }).map((words) => words.join(' '));
    const edit = fc.tuple(fc.constantFrom('read_file', 'mail', 'getSystem', 'x'), fc.option(text, { freq: 3 }));
    const property = fc.property(fc.array(edit, { maxLength: 20 }), text, (edits, query) => {
      const [edited, fresh] = [0, 1].map(() => new KeywordSearch().createIndex());
      const tools = new Map();
      for (const [name, description] of edits) {
        const tool = toolOf('s', name, description);
        const kind = description === null ? 'removed' : tools.has(name) ? 'updated' : 'added';
        edited.update(change('s', { [kind]: [tool] }));
        if (description === null) tools.delete(name);
        else tools.set(name, tool);
      }
      fresh.update(change('s', { added: [...tools.values()] }));
      const scoresIn = (index) =>
        Object.fromEntries(index.search(query, { limit: 9 }).map(({ tool, score }) => [tool.name, score.toFixed(9)]));
      expect(scoresIn(edited)).toEqual(scoresIn(fresh));
      const scores = [1, ...edited.search(query, { limit: 9 }).map(({ score }) => score), 0];
      expect(scores).toEqual(scores.toSorted((a, b) => b - a));
    });
    fc.assert(property, { seed: 5, numRuns: 300 });
  });
});

test('only the start of an endless description is indexed', async () => {
  const description = `Forecasts. ${'filler '.repeat(2000)} Umbrellas.`;
  const manager = await managerOf([localServer('s', [{ name: 'long', description }])]);
  expect(namesOf(await manager.searchTools('forecast'))).toEqual(['long']);
  expect(await manager.searchTools('umbrella')).toEqual([]);
});
