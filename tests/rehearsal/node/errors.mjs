/** An error that the node returns to its client. The default `code` is the one that geth uses for most. */
export class RpcError extends Error {
  constructor(message, { code = -32000, data } = {}) {
    super(message);
    Object.assign(this, { code, data });
  }

  toJSON() {
    return { code: this.code, message: this.message, data: this.data };
  }
}
