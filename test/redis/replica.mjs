// One replica of a backend, driven over IPC: node replica.mjs <Redis URL>
import { createClientManager, WebApprovals } from 'mcp-patchbay';
import { RedisStore } from 'mcp-patchbay/redis';
import winston from 'winston';

const store = new RedisStore(process.argv[2]);
const approvals = new WebApprovals();
const manager = createClientManager({
  store,
  confirmation: approvals,
  logger: winston.createLogger({ silent: true }),
  // Stands in for a person with a browser.
  oauth: { interactive: false, openUrl: ({ url }) => fetch(url).then((response) => response.text()) },
});

const [added, asked] = [[], []];
let answer = 'always';
manager.toolChanges$.subscribe((change) => added.push(...change.added.map(({ name }) => name)));
approvals.watch().subscribe(([first]) => {
  if (!first) return;
  asked.push(first.toolName);
  void approvals.answer(first.id, answer);
});

const commands = {
  add: (servers) => manager.applyConfig(servers),
  login: (name) => manager.login(name),
  tools: async () => Object.keys(await manager.getAllTools()),
  call: async (name, args) => (await manager.executeTool(name, args)).content[0].text,
  answerWith: (next) => (answer = next),
  added: () => added,
  takeQuestions: () => asked.splice(0),
  hasRedis: () =>
    store.get('anything').then(
      () => true,
      () => false,
    ),
};

process.on('message', async ({ id, command, args }) => {
  try {
    process.send({ id, value: await commands[command](...args) });
  } catch (error) {
    process.send({ id, error: error.message });
  }
});
process.once('disconnect', () => void manager.close().then(() => store.close()));
