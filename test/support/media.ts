// Images and PDFs of any size, in base64. The PNG, GIF and PDF files are valid; the JPEG and WebP ones have no real pixels.
import { crc32, deflateSync } from 'node:zlib';

const bytes = (...parts) =>
  Buffer.concat(parts.map((part) => (typeof part === 'string' ? Buffer.from(part, 'latin1') : Buffer.from(part))));
const bigEndian = (length, value) => Buffer.from(value.toString(16).padStart(length * 2, '0'), 'hex');
const littleEndian = (length, value) => bigEndian(length, value).reverse();

/** `padding` makes the file that many bytes longer. */
export function png(width = 8, height = 8, padding = 0) {
  const chunk = (type, data) => bytes(bigEndian(4, data.length), type, data, bigEndian(4, crc32(bytes(type, data))));
  return bytes(
    '\x89PNG\r\n\x1a\n',
    chunk('IHDR', bytes(bigEndian(4, width), bigEndian(4, height), [1, 0, 0, 0, 0])),
    chunk('paDd', Buffer.alloc(padding)),
    chunk('IDAT', deflateSync(Buffer.alloc((1 + Math.ceil(width / 8)) * height))),
    chunk('IEND', bytes()),
  ).toString('base64');
}

export function jpeg(width = 8, height = 8) {
  const frame = bytes('\xff\xc0\0\x0b\x08', bigEndian(2, height), bigEndian(2, width), [1, 1, 0x11, 0]);
  return bytes('\xff\xd8', frame, '\xff\xda\0\x08\x01\x01\0\0\x3f\0', Buffer.alloc(40), '\xff\xd9').toString('base64');
}

export function gif(width = 8, height = 8, frames = 1) {
  const screen = bytes(littleEndian(2, width), littleEndian(2, height), [0x80, 0, 0, 0, 0, 0, 255, 255, 255]);
  const frame = '\x21\xf9\x04\0\x0a\0\0\0\x2c\0\0\0\0\x01\0\x01\0\0\x02\x02\x44\x01\0';
  return bytes('GIF89a', screen, frame.repeat(frames), ';').toString('base64');
}

export function webp(width = 8, height = 8) {
  const data = bytes([0x2f], littleEndian(4, width - 1 + (height - 1) * 2 ** 14), Buffer.alloc(41));
  const body = bytes('WEBPVP8L', littleEndian(4, data.length), data);
  return bytes('RIFF', littleEndian(4, body.length), body).toString('base64');
}

/** `trailer` is added to the trailer's entries. `isPacked` compresses the page tree, as writers of PDF 1.5 and later do. */
export function pdf(pages = 1, { trailer = '', isPacked = false } = {}) {
  const kids = Array.from({ length: pages }, (_, index) => `${index + 3} 0 R`);
  const tree = `<< /Kids [${kids.join(' ')}] /Count ${pages} /Type /Pages /MediaBox [0 0 200 200] >>`;
  const packed = deflateSync(`2 0 ${tree}`).toString('latin1');
  const objects = [
    '<< /Type /Catalog /Pages 2 0 R >>',
    isPacked
      ? `<< /Type /ObjStm /N 1 /First 4 /Filter /FlateDecode /Length ${packed.length} >>\nstream\n${packed}\nendstream`
      : tree,
    ...kids.map(() => '<< /Type /Page /Parent 2 0 R >>'),
  ];
  const body = objects.map((object, index) => `${index + 1} 0 obj\n${object}\nendobj\n`).join('');
  return bytes(`%PDF-1.5\n${body}trailer\n<< /Root 1 0 R ${trailer}>>\n%%EOF\n`).toString('base64');
}

export const firstHalf = (data) => data.slice(0, Math.ceil(data.length / 8) * 4);
export const imageBlock = (data, mimeType = 'image/png') => ({ type: 'image', mimeType, data });
export const fileBlock = (blob, mimeType = 'application/pdf') => ({
  type: 'resource',
  resource: { uri: 'file:///a', mimeType, blob },
});
