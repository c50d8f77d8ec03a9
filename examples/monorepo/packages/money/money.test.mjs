import assert from "node:assert/strict";
import test from "node:test";

import { format } from "./money.mjs";

test("shows two decimals", () => {
  assert.equal(format(250), "$2.50");
});
