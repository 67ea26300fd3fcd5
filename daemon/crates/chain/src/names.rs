//! ENS names, as far as our resolver needs them.

use alloy::ens::{dns_encode, namehash};
use alloy::primitives::Address;
use alloy::sol_types::SolCall;
use companion_contracts::standards::IEns;

use super::Chain;
use super::rpc::RpcError;

impl Chain {
    /// The vault that our resolver gives for a name.
    pub async fn resolve_name(&self, name: &str) -> Result<Option<Address>, RpcError> {
        let name = name.to_ascii_lowercase();
        if !name.contains('.') || name.split('.').any(|label| !(1..=255).contains(&label.len())) {
            return Ok(None);
        }

        let call = IEns::resolveCall {
            name: dns_encode(&name).into(),
            data: IEns::addrCall { node: namehash(&name) }.abi_encode().into(),
        };
        match self.call_view(self.deployment.name_resolver, &call).await {
            Ok(response) => Ok(IEns::addrCall::abi_decode_returns(&response).ok().filter(|vault| !vault.is_zero())),
            Err(error) if error.is_revert() => Ok(None),
            Err(error) => Err(error),
        }
    }
}
