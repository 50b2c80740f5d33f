import { generateKeyPairSync, sign, X509Certificate } from 'node:crypto';

function der(tag, ...parts) {
  const body = Buffer.concat(parts.map((part) => Buffer.from(part)));
  const { length } = body;
  const size = length < 128 ? [length] : length < 256 ? [0x81, length] : [0x82, length >> 8, length & 255];
  return Buffer.concat([Buffer.from([tag, ...size]), body]);
}
const sequence = (...parts) => der(0x30, ...parts);
const oid = (hex) => der(6, Buffer.from(hex, 'hex'));

/** A self-signed certificate for these host names, made afresh so that the repository holds no key. */
export function certificateFor(host, ...aliases) {
  const names = [host, ...aliases].map((each) => der(0x82, each));
  const { publicKey, privateKey } = generateKeyPairSync('ed25519');
  const ed25519 = sequence(oid('2b6570'));
  const name = sequence(der(0x31, sequence(oid('550403'), der(0x0c, host))));
  const validity = sequence(der(0x17, '200101000000Z'), der(0x18, '99991231235959Z'));
  const altNames = der(0xa3, sequence(sequence(oid('551d11'), der(4, sequence(...names)))));
  const key = publicKey.export({ type: 'spki', format: 'der' });
  const signed = sequence(der(0xa0, der(2, [2])), der(2, [1]), ed25519, name, validity, name, key, altNames);
  const cert = new X509Certificate(sequence(signed, ed25519, der(3, [0], sign(null, signed, privateKey)))).toString();
  return { cert, key: privateKey.export({ type: 'pkcs8', format: 'pem' }) };
}
