import assert from "node:assert/strict";
import test from "node:test";

import { seconds } from "../src/duration.js";

test("adds up the units", () => {
  assert.equal(seconds("1h30m5s"), 5405);
});
