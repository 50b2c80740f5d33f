/**
 * Source code that runs in QuickJS, and defines `tools`. `call` makes a tool call, and `advise` says how to write one
 * that was misspelt.
 */
export const TOOLS_PRELUDE = String.raw`(servers, call, advise) => {
  const isProbe = (name) => typeof name === 'symbol' || name === 'then' || name === 'toJSON';
  // Any name is callable, because a server may not have listed its tools yet, and the host gives a better error.
  const namespace = (target, make) =>
    new Proxy(Object.setPrototypeOf(target, null), {
      get: (_, name) => target[name] ?? (isProbe(name) ? undefined : make(name)),
    });
  const toolOf = (server, tool) =>
    // A tool's name may have dots in it.
    new Proxy((args) => call(server, tool, args), {
      get: (target, name) => (name in target || isProbe(name) ? target[name] : toolOf(server, tool + '.' + name)),
    });
  const serverOf = (server, target) => namespace(target, (tool) => toolOf(server, tool));
  const knownServer = ([server, known]) => [
    server,
    serverOf(server, Object.fromEntries(known.map((tool) => [tool, toolOf(server, tool)]))),
  ];
  // The name may be that of a tool, as in tools.add(args).
  const unknownServer = (server) => {
    const target = () => {
      throw new TypeError('tools.' + server + ' is not a tool. ' + advise('tools.' + server));
    };
    delete target.name;
    delete target.length;
    return serverOf(server, Object.defineProperty(target, 'toJSON', { value: () => ({}) }));
  };
  globalThis.tools = namespace(Object.fromEntries(servers.map(knownServer)), unknownServer);
}`;
