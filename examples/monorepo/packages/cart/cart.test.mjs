import assert from "node:assert/strict";
import test from "node:test";

import { total } from "./cart.mjs";

test("adds up the prices", () => {
  assert.equal(total([250, 199]), "$4.49");
});
