export { snapshot } from '../support/json/snapshot.js';
