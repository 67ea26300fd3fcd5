// The model of the fixture's workers. It is stateless, so that it can continue a recorded conversation.
import {
  createHttpError,
  createModelHandler,
  createTextPart,
  createToolCall,
  listToolResults,
} from "../../peers/model.mjs";

/** The payment that the worker `payer` makes, above its `approvalAbove`. */
export const WORKER_PAYMENT = {
  operationKey: "worker-payment",
  recipient: "0x1111111111111111111111111111111111111111",
  asset: "USDC",
  amount: "200000",
};

/** Returns the options of an x402 seller that serves the model. Only workers named `metered…` pay, to `payTo`. */
export function createModelOptions(payTo) {
  const handleRequest = createModelHandler(chooseReply);
  return {
    payTo,
    onUnpaid: ({ request, response, demandPayment }) =>
      getWorkerName(request.body.toString()).startsWith("metered") ? demandPayment() : handleRequest(request, response),
    onPaid: ({ request, response, settlePayment }) => settlePayment().then(() => handleRequest(request, response)),
  };
}

/** Each worker's task is `The task of NAME.` */
const getWorkerName = (body) => /The task of ([a-z-]+)\./.exec(body)[1];

function chooseReply(request) {
  const name = getWorkerName(JSON.stringify(request.body));
  const isFirstCall = listToolResults(request).length === 0;
  if (name === "failed") return createHttpError(400, "scripted failure");
  if (name === "running" || name === "interrupted") return new Promise(() => {});
  if (name === "payer" && isFirstCall) return createToolCall("sendPayment", WORKER_PAYMENT);
  if (name === "completed" && isFirstCall)
    return [createTextPart("Reading a node."), createToolCall("getTree", { query: "missing" })];
  return createToolCall("submitResult", { output: JSON.stringify({ worker: name }) });
}
