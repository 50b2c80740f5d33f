import { expect, test } from 'vitest';
import { publicAddressesOnly } from '../../src/index.js';

// Only the function is tested here. Nothing is connected to.
const words = (text) => text.trim().split(/\s+/);

test.each(
  words(`
    8.8.8.8 9.255.255.255 11.0.0.0 100.63.255.255 100.128.0.0 172.15.255.255 172.32.0.0 223.255.255.255
    2606:4700:4700::1111 2A00:1450:4001:081b:0:0:0:200e ::ffff:8.8.8.8 ::ffff:808:808 64:ff9b::8.8.8.8
  `),
)('%s is public', (address) => {
  expect(publicAddressesOnly({ address })).toBe(true);
});

test.each([
  ...words(`
    0.0.0.0 0.1.2.3 10.0.0.1 100.64.0.1 127.0.0.1 127.255.255.254 169.254.0.1 172.16.0.1 172.31.255.255 192.168.1.1
    192.0.0.8 192.0.2.1 192.88.99.1 198.18.0.1 198.51.100.1 203.0.113.1 224.0.0.1 240.0.0.1 255.255.255.255 168.63.129.16
    :: ::1 0:0:0:0:0:0:0:1 fe80::1 fe80::1%eth0 fec0::1 fc00::1 fd00::1 ff02::1 100::1 2001:db8::1 3fff::1 4000::1
    ::ffff:127.0.0.1 ::ffff:7f00:1 ::FFFF:10.0.0.1 ::127.0.0.1 ::7f00:1 ::8.8.8.8 ::ffff:0:10.0.0.1
    64:ff9b::10.0.0.1 64:ff9b::7f00:1 64:ff9b:1::808:808 2002:7f00:1::1 2002:808:808::1 2001:0:808:808::1
    2606:4700::5efe:10.0.0.1 2606:4700::200:5efe:7f00:1 2606:4700:4700::1111%eth0
    localhost example.com 134744072 0x8.8.8.8 010.8.8.8 8.8.8 8.8.8.8:80 8.8.8.8/8 [2606:4700::1]
  `),
  '',
  ' 8.8.8.8',
  undefined,
])('%j is not', (address) => {
  expect(publicAddressesOnly({ address })).toBe(false);
});
