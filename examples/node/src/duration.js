const units = { h: 3600, m: 60, s: 1 };

/** Returns the seconds in a text such as "1h30m". */
export function seconds(text) {
  let total = 0;
  for (const [, count, unit] of text.matchAll(/(\d+)([hms])/g)) {
    total += count * units[unit];
  }
  return total;
}
