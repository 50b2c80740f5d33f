import { type LoginLink, messageOf, type TransportContext } from '../../src/plugin/index.js';
import { AccountRecords } from './tokens/account-records.js';
import { ServerAccount } from './server-account.js';

/** Resolves when the device flow has a code to show. This process then goes on polling, with nobody awaiting it. */
export function beginDeviceLogin({ setup, state }: AccountRecords): Promise<LoginLink> {
  return new Promise((resolve, reject) => {
    let isShown = false;
    const openUrl = ({ url, userCode }: LoginLink): void => {
      isShown = true;
      resolve({ url, userCode });
    };
    // No request waits for this login, so the server's timeouts keep running.
    const context: TransportContext = { ...setup.context, withoutTimeouts: (work) => work() };
    // It does not count as this process's own login, so that the watcher here reports it and the server connects.
    const records = new AccountRecords(
      { ...setup, context, options: { ...setup.options, openUrl } },
      { ...state, ownChanges: new Map() },
    );
    new ServerAccount(records).login().catch((error: unknown) => {
      if (!isShown) reject(error);
      else if (!context.signal.aborted) context.logger.warn(messageOf(error));
    });
  });
}
