/** The extension points. Bind to them in the container that holds the manager, before the manager is resolved. */
export const TOKENS = {
  /** Many `TransportPlugin`s. */
  Transport: Symbol.for('mcp-patchbay.Transport'),
  /** Many `ConfirmationPlugin`s, asked in the order of their binding. */
  Confirmation: Symbol.for('mcp-patchbay.Confirmation'),
  /** Many `Middleware` functions; the first bound is outermost. */
  Middleware: Symbol.for('mcp-patchbay.Middleware'),
  /** Many `Interceptor` functions; the first bound is outermost. */
  Interceptor: Symbol.for('mcp-patchbay.Interceptor'),
  Naming: Symbol.for('mcp-patchbay.Naming'),
  Logger: Symbol.for('mcp-patchbay.Logger'),
  Store: Symbol.for('mcp-patchbay.Store'),
  Search: Symbol.for('mcp-patchbay.Search'),
  Auth: Symbol.for('mcp-patchbay.Auth'),
  /** Bound by the module: inject it to get the manager's `PluginHost`. */
  Host: Symbol.for('mcp-patchbay.Host'),
} as const;

/** What the composition root derives from the options and the extension points. */
export const INTERNAL_TOKENS = {
  Logger: Symbol('Logger'),
  /** The tenant's part of the store, in a manager that has a tenant. */
  Store: Symbol('Store'),
  Auth: Symbol('Auth'),
  BigIntegers: Symbol('BigIntegers'),
  Features: Symbol('Features'),
  ServerContextFactory: Symbol('ServerContextFactory'),
  Role: Symbol('Role'),
  /** The manager's `LockFile`, or `undefined`. */
  Lock: Symbol('Lock'),
  StandIns: Symbol('StandIns'),
  Connector: Symbol('Connector'),
  CallEvents: Symbol('CallEvents'),
  Confirmations: Symbol('Confirmations'),
  /** Turns a toolset's `confirmation` option into plugins. */
  ConfirmationsFor: Symbol('ConfirmationsFor'),
  DeferredCallsOptions: Symbol('DeferredCallsOptions'),
  Naming: Symbol('Naming'),
  Search: Symbol('Search'),
} as const;
