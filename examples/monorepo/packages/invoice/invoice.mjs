import { format } from "../money/money.mjs";

export const line = (date, cents) => `${date.toISOString().slice(0, 10)} ${format(cents)}`;
