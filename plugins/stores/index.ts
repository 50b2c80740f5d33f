export { EncryptedStore, type EncryptedStoreOptions } from './encrypted.js';
export { FileStore } from './file.js';
export { MemoryStore } from './memory.js';
