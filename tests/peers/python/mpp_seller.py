"""The pympp evm/charge seller."""

import secrets
from decimal import Decimal

from fastapi import FastAPI
from mpp.methods.evm import EvmAsset
from mpp.methods.evm import server as evm
from mpp.server import Mpp, pay
from peer import echo_request, serve_app, settings

method = evm.charge(
    currency=EvmAsset(address=settings["usdc"], decimals=6, chain_id=settings["chainId"], name="USDC", version="2"),
    recipient=settings["payTo"],
    facilitator=settings["facilitatorUrl"],
    route_binding="required",
)
mpp = Mpp(methods=method, realm="pympp.test", secret_key=secrets.token_hex(32))


@pay(mpp.charge(amount=f"{Decimal(settings['amount']).scaleb(-6):f}"))
async def handle_paid_request(request, credential, receipt):
    return await echo_request(request)


app = FastAPI()
app.add_route("/paid", handle_paid_request, methods=["GET", "POST"])
serve_app(app)
