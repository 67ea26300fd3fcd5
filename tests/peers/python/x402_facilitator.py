"""The PyPI x402 facilitator behind HTTP."""

from fastapi import FastAPI, Request
from peer import serve_app, settings
from x402 import x402Facilitator
from x402.mechanisms.evm import FacilitatorWeb3Signer
from x402.mechanisms.evm.exact import ExactEvmFacilitatorScheme
from x402.schemas.helpers import parse_payment_payload, parse_payment_requirements

signer = FacilitatorWeb3Signer(private_key=settings["facilitatorKey"], rpc_url=settings["rpcUrl"])
facilitator = x402Facilitator()
facilitator.register([f"eip155:{settings['chainId']}"], ExactEvmFacilitatorScheme(signer))
app = FastAPI()


@app.get("/supported")
async def get_supported():
    return serialize_model(facilitator.get_supported())


@app.post("/verify")
async def verify_payment(request: Request):
    return serialize_model(await facilitator.verify(*parse_request_body(await request.json())))


@app.post("/settle")
async def settle_payment(request: Request):
    return serialize_model(await facilitator.settle(*parse_request_body(await request.json())))


def parse_request_body(body):
    payment = parse_payment_payload(body["paymentPayload"])
    return payment, parse_payment_requirements(payment.x402_version, body["paymentRequirements"])


def serialize_model(model):
    return model.model_dump(by_alias=True, exclude_none=True)


serve_app(app)
