export { checkStorePlugin, type StoreCheckOptions } from './checkers/check-store.js';
export { checkTransportPlugin, type TransportCheckOptions } from './checkers/check-transport.js';
export { type FakeTool, type FakeTools, fakeServers } from './fake-servers.js';
export { recordCalls } from './record-calls.js';
export { replayCalls } from './replay-calls.js';
