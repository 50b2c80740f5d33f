/** By connection, the IP address at which its server was last reached with no proxy. */
export const serverAddresses = new WeakMap<object, string>();
