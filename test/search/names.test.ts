import { EmbeddingSearch, ServerManager } from 'mcp-patchbay';
import { describe, expect, test } from 'vitest';
import { textOf } from '../support/index.js';
import { described, localServer, managerOf } from './support.js';

const NAMES = ['get_issue', 'list_issues', 'create_pull_request'];
const WORDY = 'Get an issue, list issues or create a pull request in the tracker.';
const toolsOf = (names, description = '') => names.map((name) => ({ name, description }));
const servers = () => [
  ...['a', 'b', 'c'].map((name) => localServer(name, toolsOf(['get_issue']))),
  localServer('tracker', [
    ...toolsOf([...NAMES, 'echo', 'realtime']),
    ...toolsOf(['issue_list', 'issue_get', 'pull_request_list', 'create_issue', 'get_pull_request'], WORDY),
  ]),
];
const RANKERS = {
  words: undefined,
  meaning: new EmbeddingSearch({ model: 'm', embed: (texts) => texts.map((text) => [1, text.length % 5]) }),
};

describe.each(Object.entries(RANKERS))('a search by %s', (_, search) => {
  async function named(query, options) {
    const results = await (await managerOf(servers(), { search })).searchTools(query, { limit: 3, ...options });
    return results.filter(({ score }) => score === 1).map(({ tool }) => `${tool.server} ${tool.originalName}`);
  }

  test.each([
    'tracker get_issue list_issues create_pull_request',
    'Use `getIssue`, "list-issues" and create_pull_request() of the tracker.',
    'tracker.get_issue,tracker__list_issues,mcp__tracker__create_pull_request',
  ])('puts first every tool that %j names', async (query) => {
    expect(await named(query)).toEqual(NAMES.map((name) => `tracker ${name}`));
  });

  test("gives each name a place before any name's twins", async () => {
    expect(await named('get_issue list_issues')).toEqual(['a get_issue', 'tracker list_issues', 'b get_issue']);
    expect(await named('get_issue list_issues', { server: 'c' })).toEqual(['c get_issue']);
  });

  test('takes a plain word for a name in a list of names or in backticks, and not in a sentence', async () => {
    expect(await named('echo and list_issues')).toEqual(['tracker echo', 'tracker list_issues']);
    expect(await named('how does `echo` work')).toEqual(['tracker echo']);
    expect(await named('echo the real-time issues')).toEqual([]);
  });
});

test('search_mcp_tools shows every named tool in full, beyond its usual five', async () => {
  const names = Array.from({ length: 9 }, (_, n) => `tool_${n}`);
  const tools = described(Object.fromEntries(names.map((name) => [name, `${'Words. '.repeat(99)}End.`])));
  const search = new ServerManager(await managerOf([localServer('s', tools)]))
    .getAllTools()
    .find(({ name }) => name === 'search_mcp_tools');
  const shown = async (more) => textOf(await search.execute({ query: names.slice(0, 7).join(' '), ...more }));
  expect((await shown()).match(/End\./g)).toHaveLength(7);
  expect((await shown({ top_k: 2 })).match(/^\d\./gm)).toHaveLength(2);
});
