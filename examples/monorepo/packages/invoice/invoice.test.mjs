import assert from "node:assert/strict";
import test from "node:test";

import { line } from "./invoice.mjs";

test("dates a line in UTC", () => {
  assert.equal(line(new Date("2026-03-01T23:00Z"), 250), "2026-03-01 $2.50");
});
