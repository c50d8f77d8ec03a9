import { format } from "../money/money.mjs";

export const total = (prices) => format(prices.reduce((sum, cents) => sum + cents, 0));
