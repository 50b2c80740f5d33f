import { MemoryStore } from 'mcp-patchbay';
import { storeContract } from './contract.js';

storeContract(() => {
  const store = new MemoryStore();
  return [store, store];
});
