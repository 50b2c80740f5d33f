export type { ConfigHost } from './dialects.js';
export { type ConfigProblem, type LoadConfigOptions, type LoadedConfig, loadConfig } from './load-config.js';
export { type ConfigWatcher, type WatchConfigOptions, watchConfig } from './watch-config.js';
