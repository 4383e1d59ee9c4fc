// The HTTP side of both peers: Node's own server, with no framework in the way.
const http = require("node:http");

/** @param {(body: Buffer, signature: string) => Promise<unknown>} handle */
module.exports = function serve(handle) {
  const server = http.createServer((request, response) => {
    /** @type {Buffer[]} */
    const chunks = [];
    request.on("data", (chunk) => chunks.push(chunk));
    request.on("end", () => {
      handle(Buffer.concat(chunks), String(request.headers["stripe-signature"])).then(
        () => response.end(),
        (error) => {
          console.error(error);
          response.writeHead(500, { "content-length": 0 }).end();
        },
      );
    });
  });
  server.listen(Number(process.env.PORT), "127.0.0.1", () => console.log("listening"));
};
