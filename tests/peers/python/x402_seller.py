"""The PyPI x402 seller."""

from fastapi import FastAPI
from peer import echo_request, serve_app, settings
from x402 import x402ResourceServer
from x402.http import FacilitatorConfig, HTTPFacilitatorClient, PaymentOption
from x402.http.middleware.fastapi import PaymentMiddlewareASGI
from x402.http.types import RouteConfig
from x402.mechanisms.evm.exact import ExactEvmServerScheme
from x402.schemas import AssetAmount

network = f"eip155:{settings['chainId']}"
server = x402ResourceServer(HTTPFacilitatorClient(FacilitatorConfig(url=settings["facilitatorUrl"])))
server.register(network, ExactEvmServerScheme())

price = AssetAmount(amount=settings["amount"], asset=settings["usdc"], extra={"name": "USDC", "version": "2"})
route = RouteConfig(
    accepts=[PaymentOption(scheme="exact", pay_to=settings["payTo"], price=price, network=network)],
    description="Test content",
    mime_type="application/json",
)

app = FastAPI()
app.add_middleware(PaymentMiddlewareASGI, routes={"GET /paid": route, "POST /paid": route}, server=server)
app.add_route("/paid", echo_request, methods=["GET", "POST"])
serve_app(app)
