export { checkStorePlugin, type StoreCheckOptions } from './checkers/check-store.js';
export { type FakeTool, type FakeTools, fakeServers } from './fake-servers.js';
export { recordCalls } from './record-calls.js';
export { replayCalls } from './replay-calls.js';
