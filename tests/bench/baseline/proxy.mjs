// A Node equivalent of the launcher. It reuses its connection and its token, and forwards replies without parsing them.
import { Agent, request } from "node:http";
import { serveTools, settings } from "./serve.mjs";

const headers = { authorization: `Bearer ${settings.token}`, "content-type": "application/json" };
const agent = new Agent({ keepAlive: true });

const clients = {
  async fetch(url, body) {
    const response = await fetch(url, { method: "POST", headers, body });
    return { text: await response.text(), isError: !response.ok };
  },
  http: (url, body) =>
    new Promise((resolve, reject) => {
      request(url, { method: "POST", headers, agent }, (response) => {
        let text = "";
        response.setEncoding("utf8").on("data", (chunk) => (text += chunk));
        response.on("end", () => resolve({ text, isError: response.statusCode !== 200 }));
      })
        .on("error", reject)
        .end(body);
    }),
};

serveTools((name, input) => clients[settings.client](`${settings.origin}/v1/tools/${name}`, JSON.stringify(input)));
