export { checkTransportPlugin, type TransportCheckOptions } from './check-transport.js';
