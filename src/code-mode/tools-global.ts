/**
 * Source code that runs in QuickJS, and defines `tools`. `call` makes a tool call, and `advise` says how to write one
 * that was misspelt. It returns a function that gives such advice for variables that the program uses and nobody defines.
 */
export const TOOLS_PRELUDE = String.raw`(servers, call, advise) => {
  const isProbe = (name) => typeof name === 'symbol' || name === 'then' || name === 'toJSON';
  // Any name is callable, because a server may not have listed its tools yet, and the host gives a better error.
  const namespace = (path, known, make) => {
    const target = () => {
      throw new TypeError(path + ' is not a tool. ' + advise(path));
    };
    delete target.name;
    delete target.length;
    Object.assign(Object.setPrototypeOf(target, null), Object.fromEntries(known));
    const toJSON = () => ({ ...target });
    return new Proxy(target, {
      get: (_, name) => target[name] ?? (name === 'toJSON' ? toJSON : isProbe(name) ? undefined : make(name)),
    });
  };
  const toolsOf = (server, known = []) => {
    // A tool's name may have dots in it.
    const make = (tool) =>
      new Proxy((args) => call(server, tool, args), {
        get: (target, name) => (name in target || isProbe(name) ? target[name] : make(tool + '.' + name)),
      });
    return namespace('tools.' + server, known.map((tool) => [tool, make(tool)]), make);
  };
  globalThis.tools = namespace('tools', servers.map(([server, known]) => [server, toolsOf(server, known)]), toolsOf);

  // The advice is in the error itself, since a program may catch it and show only its message.
  return (variables) => {
    for (const [name, path] of variables) {
      if (name in globalThis) continue;
      Object.defineProperty(globalThis, name, {
        configurable: true,
        get() {
          throw new ReferenceError("'" + name + "' is not defined. " + advise(path));
        },
        set: (value) => Object.defineProperty(globalThis, name, { value, writable: true, enumerable: true }),
      });
    }
  };
}`;
