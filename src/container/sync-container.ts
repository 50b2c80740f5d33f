import { Container } from 'inversify';
import { messageOf } from '../contracts/errors.js';
import { invalidOption } from './options.js';

/** A container that the user never sees, so inversify's advice to call its async methods would be of no use. */
export class SyncContainer extends Container {
  override load(...modules: Parameters<Container['load']>): void {
    refusingAsync(() => super.load(...modules));
  }

  override get<T>(...args: Parameters<typeof Container.prototype.get<T>>): T {
    return refusingAsync(() => super.get(...args));
  }
}

function refusingAsync<T>(work: () => T): T {
  try {
    return work();
  } catch (error) {
    if (!messageOf(error).startsWith('Unexpected asynchronous')) throw error;
    throw invalidOption(
      'Something in "modules" is asynchronous. Await the plugin and pass it as an option, or load ' +
        'clientManagerModule(options) into your own container and await container.getAsync(ClientManager).',
    );
  }
}
