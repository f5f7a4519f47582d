// Refuses every connection but one to 127.0.0.1. With its telemetry off, promptfoo still reports that it is off.
const net = require("node:net");

const connect = net.Socket.prototype.connect;
net.Socket.prototype.connect = function (...given) {
  const [options] = given.flat();
  if (options?.host === "127.0.0.1") return connect.apply(this, given);
  this.connecting = true;
  setImmediate(() => this.destroy(new Error("only loopback is allowed")));
  return this;
};
