/** A client for `holdwire serve`. The server makes every decision; a tool runs only on its `allow`. */

import { Connection, type Options } from "./connection.js";
import { Holds } from "./holds.js";
import { Session, type SessionOptions } from "./session.js";

export type { Options, Waiting } from "./connection.js";
export { Blocked, HoldwireError } from "./errors.js";
export type { Answer, HoldQuery, Holds } from "./holds.js";
export type { Session, SessionOptions } from "./session.js";
export type { Decision, Hold, Values, Verdict } from "./types.js";

export class Holdwire {
  readonly holds: Holds;
  readonly #connection: Connection;

  constructor(options: Options) {
    this.#connection = new Connection(options);
    this.holds = new Holds(this.#connection);
  }

  session(options: SessionOptions): Session {
    return new Session(this.#connection, options);
  }
}
