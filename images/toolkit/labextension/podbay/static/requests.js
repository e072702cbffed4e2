// Requests below the session's base URL: to its server (podbay/), or to the gateway (podbay-gateway/).

import { ServerConnection } from "./jupyter.js";

const settings = ServerConnection.makeSettings();

export class Refusal extends Error {
  constructor(status, problem) {
    super(problem.message ?? `The request failed with status ${status}. Try again shortly.`);
    this.code = problem.code;
    this.detail = problem.detail;
  }
}

export async function request(method, path, body) {
  const options = { method, body: body && JSON.stringify(body) };
  const response = await ServerConnection.makeRequest(settings.baseUrl + path, options, settings);
  const answer = await response.json().catch(() => ({}));
  if (!response.ok) throw new Refusal(response.status, answer);
  return answer;
}

export function openSocket(path) {
  return new WebSocket(settings.wsUrl + path);
}
